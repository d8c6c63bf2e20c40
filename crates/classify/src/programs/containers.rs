//! Docker, Podman and Compose.

use countersign_record::schema::{Effect, Signal};

use crate::{command::Command, host, table, text::is_in};

pub fn docker(command: &mut Command<'_>) {
    let operands = command.arguments.operands.clone();
    let verb = command.arguments.subcommand.last().cloned().unwrap_or_default();
    let is_compose = command.program.ends_with("compose") || command.arguments.word(0) == "compose";
    if command.is("docker.push") && verb != "push" {
        let image = command.arguments.value("-t --tag");
        return command.reach(image.and_then(registry));
    }
    match verb.as_str() {
        "push" | "pull" if !is_compose => command.reach(operands.last().and_then(|image| registry(image))),
        "login" => command
            .reach(operands.first().map_or(Some("docker.io".into()), |server| host::of_address(server))),
        "cp" => {
            if let [from, to] = operands.as_slice() {
                if to.contains(':') { command.reads(from) } else { command.writes(to) }
            }
        }
        "run" | "create" | "exec" => run(command, &operands, verb == "exec"),
        _ => {}
    }
}

fn run(command: &mut Command<'_>, operands: &[&str], is_exec: bool) {
    let mounts = command.arguments.values("-v --volume --mount");
    for mount in mounts {
        let source =
            mount.split(',').find_map(|field| field.strip_prefix("source=").or(field.strip_prefix("src=")));
        let source = source.or(mount.split(':').next()).unwrap_or(mount);
        command.signal_if(source == "/" || source.ends_with("docker.sock"), Signal::Privileged);
        command.draft.step.signals |= command.file(source).signals_of_reading();
    }
    let shares_host = command.arguments.values("--pid --userns").contains(&"host");
    let adds_power =
        command.arguments.values("--cap-add").iter().any(|name| is_in("ALL *SYS_ADMIN *SYS_MODULE", name));
    command.signal_if(shares_host || adds_power, Signal::Privileged);
    let Some((name, words)) = operands.split_first() else { return };
    command.draft.add_target(name);
    let entry = command.arguments.value("--entrypoint").filter(|entry| !entry.is_empty());
    let words: Vec<&str> =
        entry.into_iter().chain(words.iter().copied().skip_while(|word| *word == "--")).collect();
    // After an image's name, words may be only arguments for its own program.
    let is_program = |first: &&str| first.contains('/') || !table::rows(first).is_empty();
    // It starts no container, so as with `ssh` the steps inside it have the effect.
    if is_exec && !words.is_empty() {
        command.draft.step.effect = Effect::Read;
    }
    if is_exec || words.first().is_some_and(is_program) {
        command.go_elsewhere();
        command.run_words(&words);
    }
}

fn registry(image: &str) -> Option<String> {
    match image.split_once('/') {
        _ if crate::text::starts_unknown(image) => None,
        Some((first, _)) if first.contains(['.', ':']) || first == "localhost" => host::of_address(first),
        _ => Some("docker.io".into()),
    }
}
