//! `countersign explain`: what a hook would record of a command line.

use countersign_agents::{Client, hook};
use countersign_classify::{Action, Step};
use countersign_ipc::{
    home::Home,
    hook::Call,
    restrictions::{Demand, Judgement},
};
use countersign_record::Word;
use serde_json::json;

use crate::{
    exit::Outcome,
    output::{self, Format},
};

#[derive(clap::Args)]
pub struct Options {
    /// A command line for bash, in quotes
    #[arg(value_name = "COMMAND LINE")]
    line: String,
    /// The client whose shell would run it, for the rules that name one
    #[arg(long, value_parser = super::client(), default_value = "claude-code")]
    client: &'static Client,
    #[command(flatten)]
    format: Format,
}

pub fn run(options: &Options) -> Outcome {
    let call = Call::new(options.client.shell_tool(), hook::explain(&options.line));
    let judgement = Home::locate()
        .map(|home| hook::judge_by_files(&home, options.client.name, &call))
        .unwrap_or_default();
    let action = call.action;
    let without_targets = |step: Step| Step { targets: Vec::new(), ..step };
    let mut report = json!(without_targets(Step { signals: action.signals, ..action.gravest() }));
    report["steps"] = json!(Vec::from_iter(action.steps.iter().cloned().map(without_targets)));
    if action.steps_dropped > 0 {
        report["steps_dropped"] = action.steps_dropped.into();
    }
    let mut report = json!({ "action": report });
    if judgement != Judgement::default() {
        let then = judgement.demand.as_ref().map(|demand| match demand {
            Demand::Ask(_) => "ask",
            Demand::SecondPerson(_) => "second_person",
            Demand::Stop(_) => "deny",
        });
        let message = judgement.demand.as_ref().map(Demand::to_string);
        report["authorization"] = json!({ "rules_version": judgement.rules_version, "rules": judgement.rules, "then": then, "message": message });
    }
    options.format.show(&report, || show(&action).and_then(|()| show_judgement(&judgement)))
}

fn show_judgement(judgement: &Judgement) -> Outcome {
    if let Some(version) = judgement.rules_version {
        let names = if judgement.rules.is_empty() { "none".into() } else { judgement.rules.join(", ") };
        output::line("")?;
        output::line(format!("Of version {version} of the rules, it matches {names}."))?;
    }
    judgement.demand.iter().try_for_each(|demand| output::line(format!("The agent would be told: {demand}")))
}

fn show(action: &Action) -> Outcome {
    let gravest = action.gravest();
    let count = output::counted(action.steps.len() as u64, "step");
    output::line(format!(
        "This would be recorded as {} ({}), in {count}.",
        gravest.operation,
        gravest.effect.word()
    ))?;
    for (place, step) in action.steps.iter().enumerate() {
        output::line("")?;
        output::line(format!("Step {}: {}", place + 1, countersign_classify::summary(step)))?;
        show_step(step)?;
    }
    if action.steps_dropped > 0 {
        let dropped = output::counted(action.steps_dropped.into(), "lighter step");
        output::line("")?;
        output::line(format!("The record has no room for {dropped}, and keeps only the signals."))?;
    }
    Ok(())
}

fn show_step(step: &Step) -> Outcome {
    let targets = || format!("{} (kept only as keyed digests)", step.targets.join(", "));
    let facts = [
        ("operation", Some(step.operation.clone())),
        ("effect", Some(step.effect.word().into())),
        ("destination", step.destination.clone()),
        ("resource", step.resource.clone()),
        ("signals", (!step.signals.is_empty()).then(|| step.signals.to_string())),
        ("targets", (!step.targets.is_empty()).then(targets)),
    ];
    facts.into_iter().try_for_each(|(label, value)| value.map_or(Ok(()), |value| output::fact(label, value)))
}
