//! The calls that hooks report: mostly reads in the workspace, and some lines of several steps that cross a boundary.

use countersign_proof::DigestKey;
use countersign_record::{
    Signals,
    schema::{Action, Assurance, Channel, Effect, Signal, Step},
};
use fastrand::Rng;

const FILES: u32 = 20_000;

/// Low numbers are the common ones.
pub fn skewed(rng: &mut Rng, count: u32) -> u32 {
    (rng.f64().powi(2) * f64::from(count)) as u32
}

pub fn action(rng: &mut Rng, host: usize, key: &DigestKey, base: Action) -> Action {
    let step = |operation: &str, effect: Effect| Step {
        operation: operation.into(),
        effect: effect.into(),
        ..Step::default()
    };
    let file = format!("src/file{}.rs", skewed(rng, FILES));
    let target_digests =
        [format!("/home/user{host}/shop/{file}"), file].map(|name| key.target(&name).to_vec()).into();
    let (read, test) = (step("file.read", Effect::Read), step("test", Effect::Write));
    let (name, summary, steps) = match rng.u8(..100) {
        0..60 => ("Read", "read files", vec![Step { target_digests, ..read }]),
        60..74 => {
            ("Edit", "change a file", vec![Step { target_digests, ..step("file.write", Effect::Write) }])
        }
        74..85 => ("Bash", "run tests", vec![read, test]),
        85..90 => {
            let destination = Some(format!("docs{}.example.org", skewed(rng, 300)));
            ("WebFetch", "fetch a page", vec![Step { destination, ..step("web.fetch", Effect::Read) }])
        }
        90..96 => {
            let is_forced = rng.u8(..50) == 0;
            let push = Step {
                destination: Some("git.example.com".into()),
                resource: Some(format!("acme/repository-{}", skewed(rng, 400))),
                signals: Signals::of(if is_forced { &[Signal::Forced, Signal::DefaultBranch] } else { &[] })
                    .to_numbers(),
                ..step("git.push", Effect::Write)
            };
            let before = [test, step("git.stage", Effect::Write), step("git.commit", Effect::Write)];
            (
                "Bash",
                "push to a Git remote",
                before.into_iter().filter(|_| rng.bool()).chain([push]).collect(),
            )
        }
        _ => {
            let cluster =
                format!("{}-{}", ["staging", "production"][skewed(rng, 2) as usize], skewed(rng, 20));
            let (destination, resource) = (Some(format!("{cluster}.example.com")), Some(cluster));
            (
                "Bash",
                "read Kubernetes objects",
                vec![read, Step { destination, resource, ..step("kubectl.get", Effect::Read) }],
            )
        }
    };
    let gravest = steps.last().cloned().unwrap_or_default();
    Action {
        name: name.into(),
        summary: summary.into(),
        assurance: Assurance::Reported.into(),
        channel: Channel::Agent.into(),
        effect: gravest.effect,
        operation: gravest.operation,
        destination: gravest.destination,
        resource: gravest.resource,
        signals: gravest.signals,
        target_digest: gravest.target_digests.into_iter().next(),
        steps,
        ..base
    }
}
