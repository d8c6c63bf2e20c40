use serde_json::Value;
use toml_edit::{DocumentMut, InlineTable, Item, Table};

use super::Tree;

struct Toml {
    document: DocumentMut,
    /// The library writes bare line feeds.
    has_crlf: bool,
}

/// The error is a line's number.
pub fn parse(text: &str) -> Result<Box<dyn Tree>, usize> {
    let document = text.parse().map_err(|error: toml_edit::TomlError| {
        let offset = error.span().map_or(0, |span| span.start);
        text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    })?;
    Ok(Box::new(Toml { document, has_crlf: text.contains("\r\n") }))
}

impl Toml {
    fn item(&mut self, path: &[&str]) -> Option<&mut Item> {
        path.iter().try_fold(self.document.as_item_mut(), |item, key| item.as_table_like_mut()?.get_mut(key))
    }
}

impl Tree for Toml {
    fn get(&self, path: &[&str]) -> Option<Value> {
        path.iter().try_fold(self.document.as_item(), |item, key| item.get(*key)).map(read)
    }

    fn set(&mut self, path: &[&str], value: &Value) -> Option<()> {
        let (key, parent) = path.split_last()?;
        // The servers, and each of them, get a header as Codex gives them. What is in one is inline.
        let has_header = value.is_object() && parent.len() < 2 && self.item(parent)?.is_table();
        let table = self.item(parent)?.as_table_like_mut()?;
        match (table.get_mut(key).and_then(Item::as_value_mut), write(value)?) {
            (Some(old), mut new) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            (None, toml_edit::Value::InlineTable(fields)) if has_header => {
                let mut new = Table::from_iter(fields);
                new.set_implicit(parent.is_empty());
                table.insert(key, Item::Table(new));
            }
            (None, new) => drop(table.insert(key, Item::Value(new))),
        }
        Some(())
    }

    fn remove(&mut self, path: &[&str]) -> Option<()> {
        let (key, parent) = path.split_last()?;
        let table = self.item(parent)?.as_table_like_mut()?;
        // Comments above an entry are kept with it, and would go with it.
        let above = match table.get(key)? {
            Item::Table(entry) => entry.decor(),
            _ => table.key(key)?.leaf_decor(),
        };
        let comments = above
            .prefix()
            .and_then(|prefix| prefix.as_str())
            .filter(|prefix| prefix.contains('#'))
            .map(str::to_owned);
        table.remove(key);
        if let Some(comments) = comments {
            let end = self.document.trailing().as_str().unwrap_or_default();
            self.document.set_trailing(format!("{}{end}", comments.trim_end_matches([' ', '\t'])));
        }
        Some(())
    }

    fn insert_item(&mut self, array: &[&str], at: usize, value: &Value) -> Option<()> {
        match (self.item(array)?, write(value)?) {
            // Only hooks are kept so, and ours goes last.
            (Item::ArrayOfTables(tables), toml_edit::Value::InlineTable(fields)) => {
                tables.push(Table::from_iter(fields))
            }
            (array, value) => array.as_array_mut()?.insert_formatted(at, value),
        }
        Some(())
    }

    fn remove_item(&mut self, array: &[&str], at: usize) -> Option<()> {
        match self.item(array)? {
            Item::ArrayOfTables(tables) => (at < tables.len()).then(|| drop(tables.remove(at))),
            array => {
                array.as_array_mut().filter(|array| at < array.len()).map(|array| drop(array.remove(at)))
            }
        }
    }

    fn text(&self) -> String {
        let text = self.document.to_string();
        if self.has_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
    }
}

/// Numbers and dates are never looked at, and read as null.
fn read(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        table.iter().map(|(key, item)| (key, read(item))).collect()
    } else if let Some(tables) = item.as_array_of_tables() {
        tables.iter().map(|table| read(&Item::Table(table.clone()))).collect()
    } else if let Some(array) = item.as_array() {
        array.iter().map(|value| read(&Item::Value(value.clone()))).collect()
    } else {
        item.as_str().map(Value::from).or(item.as_bool().map(Value::from)).unwrap_or_default()
    }
}

fn write(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Bool(flag) => Some((*flag).into()),
        Value::Array(items) => items.iter().map(write).collect(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| Some((key, write(value)?)));
            fields.collect::<Option<InlineTable>>().map(Into::into)
        }
        _ => None,
    }
}
