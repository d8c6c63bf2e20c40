//! What pages are made of. maud escapes every splice, and nothing here is `PreEscaped`.

pub(super) mod chart;
pub(super) mod components;
pub(super) mod events;
pub(super) mod forms;
pub(super) mod layout;
pub(super) mod story;
