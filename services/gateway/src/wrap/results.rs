//! What a server's message says of how a call ended.

use countersign_record::schema::{Category, Cause, Outcome};
use serde_json::{Value, json};

use super::message::{Message, Object};
use crate::channel::{outcome, outcome_because};

const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

pub(super) enum Told {
    Ended(Outcome),
    /// The server works on, and tells of its end under this key.
    Task(Value),
}

/// For the answer to a call.
pub(super) fn of_answer(answer: &Message) -> Told {
    let object = answer.object();
    let result = object.object("result");
    let ended = match (task_in(&result), result.get::<String>("resultType").as_deref()) {
        (Some((key, None)), _) => return Told::Task(key),
        (Some((_, Some(ended))), _) => ended,
        (_, Some("input_required")) => outcome_because(Category::DestinationRejected, Cause::InputRequired),
        _ if object.raw("result").is_none() => outcome(Category::DestinationRejected),
        _ => of_result(&result),
    };
    Told::Ended(sized(ended, answer))
}

/// For any other message, if it tells of a task's end.
pub(super) fn of_task(message: &Message) -> Option<(Value, Outcome)> {
    let is_news = message.method.as_deref().is_some_and(|method| method.starts_with("notifications/tasks"));
    let part = message.object().object(if is_news { "params" } else { "result" });
    let (key, ended) = task_in(&part).or_else(|| {
        let id: String = part.object("_meta").object(RELATED_TASK).get("taskId")?;
        part.raw("content").map(|_| (json!({ "task": id }), Some(of_result(&part))))
    })?;
    Some((key, sized(ended?, message)))
}

/// Revision 2025-11-25 has a new task under `task`, and later ones have it in the result itself.
fn task_in(part: &Object) -> Option<(Value, Option<Outcome>)> {
    let nested = part.object("task");
    let task = if nested.raw("taskId").is_some() { &nested } else { part };
    let id = task.get::<String>("taskId").filter(|id| id.len() <= 1024)?;
    let ended = match task.get::<String>("status")?.as_str() {
        "completed" => Some(of_result(&task.object("result"))),
        "failed" => Some(outcome(Category::DestinationRejected)),
        "cancelled" => {
            Some(Outcome { uncertain: true, ..outcome_because(Category::Interrupted, Cause::Cancelled) })
        }
        _ => None,
    };
    Some((json!({ "task": id }), ended))
}

fn of_result(result: &Object) -> Outcome {
    outcome(if result.get("isError") == Some(true) {
        Category::DestinationRejected
    } else {
        Category::Completed
    })
}

fn sized(outcome: Outcome, message: &Message) -> Outcome {
    Outcome { transport_completed: true, response_bytes: message.text.len() as u64, ..outcome }
}
