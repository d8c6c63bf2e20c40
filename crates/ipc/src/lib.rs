//! How commands reach the gateway: where its state folder is, the messages of its socket, and their client.
//!
//! Each message is one line of JSON. The types here check their own form, and do no work of the gateway's.

pub mod approval;
pub mod broker;
pub mod capture;
pub mod client;
mod connection;
pub mod home;
pub mod hook;
mod request;
pub mod restrictions;
pub mod spool;
pub mod status;
pub mod vault;
pub mod wrap;

pub use connection::Connection;
pub use request::{ApproverRequest, Request};
