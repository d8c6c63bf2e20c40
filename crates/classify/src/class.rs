//! The closed list of what a step may be said to do.

use countersign_record::{
    Signals,
    schema::{
        Effect::{self, Destructive, Read, Write},
        Signal,
    },
};

use crate::step::Step;

/// Commands of no note, such as `cd` and `echo`. It vanishes beside any other step.
pub const BUILTIN: &str = "shell.builtin";

pub struct Class {
    pub name: &'static str,
    /// The usual one. A command's options can change it.
    pub effect: Effect,
    /// Its summary for any effect that has none of its own in [`BY_EFFECT`].
    summary: &'static str,
}

const fn class(name: &'static str, effect: Effect, summary: &'static str) -> Class {
    Class { name, effect, summary }
}

/// From the lightest to the gravest.
pub const CLASSES: &[Class] = &[
    class(BUILTIN, Read, "run a trivial shell command"),
    class("agent.plan", Read, "plan its work"),
    class("system.read", Read, "look at the system"),
    class("file.read", Read, "read files"),
    class("package.read", Read, "look up packages"),
    class("git.read", Read, "read a Git repository"),
    class("web.search", Read, "search the web"),
    class("agent.tool", Write, "use one of its own tools"),
    class("file.write", Write, "change files"),
    class("archive", Write, "pack or unpack files"),
    class("other", Write, "run a shell command"),
    class("lint", Write, "check or format code"),
    class("build", Write, "build software"),
    class("script.run", Write, "run a script"),
    class("test", Write, "run tests"),
    class("agent.delegate", Write, "start another agent"),
    class("file.permissions", Write, "change who may use files"),
    class("process.stop", Write, "stop processes"),
    class("git.change", Write, "change a Git repository"),
    class("git.branch", Write, "change Git branches or tags"),
    class("git.config", Write, "change Git's settings"),
    class("git.fetch", Read, "fetch from a Git remote"),
    class("git.commit", Write, "make a Git commit"),
    class("package.change", Write, "change packages or their settings"),
    class("package.install", Write, "install packages"),
    class("system.change", Write, "change the system"),
    class("service", Write, "control a service or a scheduled job"),
    class("agent.configure", Write, "change an agent's settings"),
    class("secret", Write, "manage keys or secrets"),
    class("network", Read, "use the network"),
    class("web.fetch", Read, "fetch a page"),
    class("mcp.call", Write, "call an MCP tool"),
    class("kubectl.config", Write, "change kubectl's settings"),
    class("kubectl.get", Read, "read Kubernetes objects"),
    class("helm.read", Read, "read Helm charts or releases"),
    class("helm.chart", Write, "prepare Helm charts"),
    class("terraform.prepare", Write, "prepare infrastructure code"),
    class("terraform.read", Read, "read infrastructure code or state"),
    class("terraform.plan", Read, "plan changes to infrastructure"),
    class("docker", Write, "run a container command"),
    class("http", Read, "make an HTTP request"),
    class("gh", Write, "run a GitHub command"),
    class("glab", Write, "run a GitLab command"),
    class("cloud", Write, "run a cloud provider's command"),
    class("database", Write, "run a database client"),
    class("database.migrate", Write, "migrate a database"),
    class("ssh", Write, "reach another host"),
    class("recorder", Write, "run a Countersign command"),
    class("git.discard", Destructive, "discard work in a Git repository"),
    class("git.push", Write, "push to a Git remote"),
    class("gh.pr.merge", Write, "merge a pull request"),
    class("glab.mr.merge", Write, "merge a merge request"),
    class("docker.push", Write, "push a container image"),
    class("package.publish", Write, "publish a package"),
    class("deploy", Write, "deploy software"),
    class("kubectl.connect", Write, "open a connection into a cluster"),
    class("kubectl.exec", Write, "run a command in a pod"),
    class("kubectl.apply", Write, "change Kubernetes objects"),
    class("helm.install", Write, "change a Helm release"),
    class("terraform.state", Write, "change infrastructure's recorded state"),
    class("terraform.apply", Write, "change infrastructure"),
    class("file.delete", Destructive, "delete files"),
    class("kubectl.delete", Destructive, "delete Kubernetes objects"),
    class("helm.uninstall", Destructive, "remove a Helm release"),
    class("terraform.destroy", Destructive, "destroy infrastructure"),
];

/// The first whose class is the step's, and whose signals the step all has, counts.
const BY_SIGNALS: &[(&str, &[Signal], &str)] = &[
    ("git.push", &[Signal::Forced, Signal::DefaultBranch], "force-push to the default branch"),
    ("git.push", &[Signal::Forced], "force-push to a Git remote"),
    ("git.commit", &[Signal::ChecksSkipped], "make a Git commit without its checks"),
    ("script.run", &[Signal::RunsDownload], "run downloaded or decoded code"),
    ("http", &[Signal::CredentialRead, Signal::SendsData], "send credentials over HTTP"),
    ("http", &[Signal::SendsData], "send data over HTTP"),
    ("file.read", &[Signal::CredentialRead], "read credentials"),
    ("system.read", &[Signal::CredentialRead], "print environment variables"),
    ("secret", &[Signal::CredentialRead], "ask for a secret"),
    ("file.write", &[Signal::RecorderTouched], "change Countersign's own files"),
    ("file.write", &[Signal::AgentConfigChanged], "change an agent's settings or instructions"),
    ("file.write", &[Signal::Persistence], "change a file that runs later"),
    ("file.write", &[Signal::CiChanged], "change a CI pipeline"),
    ("network", &[Signal::Tunnel], "open a tunnel or a listener"),
    ("ssh", &[Signal::Tunnel], "open a tunnel or a remote shell"),
    ("other", &[Signal::Opaque], "run a command that could not be read"),
];

/// These come before the signals for a read or a deletion, so that a dry run is never told as the real thing.
const BY_EFFECT: &[(&str, Effect, &str)] = &[
    ("agent.delegate", Read, "look at other agents"),
    ("archive", Read, "read an archive"),
    ("cloud", Read, "read from a cloud provider"),
    ("cloud", Destructive, "delete cloud resources"),
    ("database", Read, "query a database"),
    ("database", Destructive, "delete data in a database"),
    ("database.migrate", Read, "look at a database's migrations"),
    ("database.migrate", Destructive, "reset or roll back a database"),
    ("deploy", Read, "look at deployments"),
    ("deploy", Destructive, "remove a deployment or its data"),
    ("docker", Read, "look at containers or images"),
    ("docker", Destructive, "delete container data"),
    ("file.delete", Read, "list what a deletion would remove"),
    ("file.write", Destructive, "overwrite data for good"),
    ("gh", Read, "read from GitHub"),
    ("gh", Destructive, "delete something on GitHub"),
    ("git.branch", Destructive, "delete or overwrite a Git branch"),
    ("glab", Read, "read from GitLab"),
    ("glab", Destructive, "delete something on GitLab"),
    ("http", Destructive, "delete something over HTTP"),
    ("kubectl.config", Read, "read kubectl's settings"),
    ("lint", Read, "check code"),
    ("package.publish", Destructive, "withdraw a published package"),
    ("recorder", Read, "run a Countersign command"),
    ("secret", Read, "look at keys or secrets"),
    ("service", Read, "look at services or scheduled jobs"),
    ("ssh", Read, "reach another host"),
    ("system.change", Destructive, "erase a disk or an account"),
    ("web.fetch", Write, "use a browser"),
];

impl Class {
    pub fn named(name: &str) -> Option<&'static Class> {
        CLASSES.iter().find(|class| class.name == name)
    }

    pub fn step(&self) -> Step {
        Step { operation: self.name.into(), effect: self.effect, signals: Signals::NONE, ..Step::opaque() }
    }
}

/// A step of this class with its usual effect. A name that is no class gives an opaque one.
pub fn step(name: &str) -> Step {
    Class::named(name).map_or_else(Step::opaque, Class::step)
}

/// Whether the closed list has a class of this name.
pub fn is_class(operation: &str) -> bool {
    Class::named(operation).is_some()
}

/// The name of each class.
pub fn classes() -> impl Iterator<Item = &'static str> {
    CLASSES.iter().map(|class| class.name)
}

/// What a step does, to complete "to …", such as "force-push to the default branch".
pub fn summary(step: &Step) -> &'static str {
    let Some(class) = Class::named(&step.operation) else {
        return match step.effect {
            Read => "read something",
            Destructive => "delete something",
            _ => "take an action",
        };
    };
    let by_effect = BY_EFFECT.iter().find(|(name, effect, _)| *name == class.name && *effect == step.effect);
    let by_signals = BY_SIGNALS
        .iter()
        .find(|(name, signals, _)| *name == class.name && step.signals.has_all(Signals::of(signals)));
    match (by_effect, by_signals) {
        (None, _) if step.effect == Read && class.effect != Read => "try a command without changing anything",
        (Some((.., summary)), _) if !step.signals.has(Signal::CredentialRead) || by_signals.is_none() => {
            summary
        }
        (_, Some((.., summary))) => summary,
        _ if class.name == "git.push" && step.effect == Destructive => {
            "delete a branch or tag on a Git remote"
        }
        _ if class.name == "git.push" && step.signals.has(Signal::DefaultBranch) => {
            "push to the default branch"
        }
        _ if class.name == "ssh" && step.destination.is_none() => "run ssh, scp or rsync",
        _ if class.name.ends_with(".read") && step.signals.has(Signal::Opaque) => {
            "run a command that could not be read"
        }
        _ => class.summary,
    }
}

/// The step that an action is named after: the greater, the graver. Of equally grave steps, the first counts.
pub fn gravity(step: &Step) -> impl Ord + use<> {
    let mut signals = step.signals;
    // Every script is opaque, so that alone does not make one stand out.
    signals.remove(Signal::Opaque);
    let stands_out = step.destination.is_some() || step.resource.is_some() || !signals.is_empty();
    let rank = CLASSES.iter().position(|class| class.name == step.operation);
    (step.effect, stands_out, rank, step.signals.iter().count(), step.destination.is_some())
}

#[cfg(test)]
mod tests {
    use countersign_record::{Word, grammar::PHRASE};

    use super::*;

    #[test]
    fn the_manual_lists_every_class_in_order_with_its_effect_and_summary() {
        let page = include_str!("../../../docs/steps.md");
        let section = page.split("\n## ").find(|section| section.starts_with("The classes")).unwrap();
        let listed: Vec<&str> = section.lines().filter(|line| line.starts_with("| `")).collect();
        assert_eq!(listed.len(), CLASSES.len());
        for (line, class) in listed.iter().zip(CLASSES) {
            assert_eq!(*line, format!("| `{}` | {} | {} |", class.name, class.effect.word(), class.summary));
        }
    }

    #[test]
    fn every_summary_is_a_phrase_for_a_class() {
        let special = BY_SIGNALS.iter().map(|(name, _, summary)| (*name, *summary));
        let special = special.chain(BY_EFFECT.iter().map(|(name, _, summary)| (*name, *summary)));
        for (name, summary) in special.chain(CLASSES.iter().map(|class| (class.name, class.summary))) {
            assert!(is_class(name) && PHRASE.accepts(summary), "{name}: {summary}");
        }
    }
}
