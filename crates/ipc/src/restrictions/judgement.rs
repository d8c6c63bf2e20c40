//! What the blocks and rules say of one call, and the words in which the agent and its user are told.

use std::fmt;

use countersign_record::Id;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules_version: Option<u32>,
    /// Those that match, the strictest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demand: Option<Demand>,
}

/// A later one is stricter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Demand {
    Ask(Reason),
    SecondPerson(Reason),
    Stop(Stop),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reason {
    pub rule: String,
    pub why: Option<String>,
}

/// Why a call may not run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[error(
        "The security team's {0} denies this call, so it did not run. {why}Do not try it again or in another way; tell the user.",
        why = .0.sentence()
    )]
    Rule(Reason),
    #[error(
        "The security team has blocked this {subject} (block {id}). Tell the user; do not try another way."
    )]
    Block { id: Id, subject: String },
    #[error(
        "The gateway's list of blocks and rules is missing or damaged, so nothing runs until it has reached the \
         server. Ask the user to look at `countersign status`."
    )]
    ListIsLost,
}

impl Reason {
    /// The rule's own words as a sentence with a space after it, or nothing.
    pub fn sentence(&self) -> String {
        let stop = |why: &str| if why.ends_with(['.', '!', '?']) { "" } else { "." };
        self.why.as_deref().map(|why| format!("{why}{} ", stop(why))).unwrap_or_default()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "rule `{}`", self.rule)
    }
}

impl fmt::Display for Demand {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let told = match self {
            Demand::Ask(reason) => format!(
                "The security team's {reason} needs the user's approval for this call. {}",
                reason.sentence()
            ),
            Demand::SecondPerson(reason) => format!(
                "The security team's {reason} needs a second person's approval for this call, whose text is shown to the approvers. {}",
                reason.sentence()
            ),
            Demand::Stop(stop) => stop.to_string(),
        };
        formatter.write_str(told.trim_end())
    }
}
