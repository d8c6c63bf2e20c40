//! A file that is all ours, as a tree with one value: its text.

use serde_json::{Value, json};

use super::{SCRIPT, Tree};

pub struct Script(pub String);

impl Tree for Script {
    fn get(&self, path: &[&str]) -> Option<Value> {
        match path {
            [] => Some(json!({ SCRIPT[0]: self.0 })),
            _ => (path == SCRIPT && !self.0.is_empty()).then(|| json!(self.0)),
        }
    }

    fn set(&mut self, path: &[&str], value: &Value) -> Option<()> {
        self.0 = value.as_str().filter(|_| path == SCRIPT)?.into();
        Some(())
    }

    fn remove(&mut self, path: &[&str]) -> Option<()> {
        self.set(path, &json!(""))
    }

    fn insert_item(&mut self, _: &[&str], _: usize, _: &Value) -> Option<()> {
        None
    }

    fn remove_item(&mut self, _: &[&str], _: usize) -> Option<()> {
        None
    }

    fn text(&self) -> String {
        self.0.clone()
    }
}
