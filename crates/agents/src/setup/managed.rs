//! Countersign's hooks in a client's machine-wide settings, beside whatever others have put there.

use countersign_platform::Error;
use serde_json::json;

use super::{hooks, layout::Layout, plan::Plan};
use crate::settings::Hooks;

const PLUGINS: &[&str] = &["plugin"];

pub fn put_in(plan: &mut Plan, layout: &Layout) -> Result<(), Error> {
    hooks::add(plan.hooks(), layout)?;
    let (draft, url) = (plan.servers(), hooks::plugin_url(&layout.hooks_file, &layout.environment.root));
    // What an administrator has set stays, and the check names it if it stands in the way.
    for (path, value) in layout.settings.managed.iter().flat_map(|managed| managed.switches) {
        if draft.get(path).is_null() {
            draft.provide(path, json!(value))?;
            draft.describe(format!("set {} to {value}", path.join(".")));
        }
    }
    let listed = hooks::items(&draft.get(PLUGINS)).to_vec();
    if matches!(layout.settings.hooks, Hooks::Plugin(_)) && !listed.contains(&json!(url)) {
        draft.insert_item(PLUGINS, listed.len(), url)?;
        draft.describe("list the plugin".into());
    }
    Ok(())
}

pub fn take_out(plan: &mut Plan, layout: &Layout) {
    hooks::remove(plan.hooks(), layout);
    let (draft, url) = (plan.servers(), hooks::plugin_url(&layout.hooks_file, &layout.environment.root));
    for (path, value) in layout.settings.managed.iter().flat_map(|managed| managed.switches) {
        if draft.get(path) == *value && draft.withdraw(path) {
            draft.describe(format!("unset {}", path.join(".")));
        }
    }
    if let Some(place) = hooks::items(&draft.get(PLUGINS)).iter().position(|plugin| *plugin == url) {
        draft.remove_item(PLUGINS, place);
        draft.describe("no longer list the plugin".into());
    }
}
