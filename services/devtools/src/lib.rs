//! The development server, its PostgreSQL, and the demo.

pub mod demo;
pub mod postgres;
mod server;
pub mod tampering;

pub use server::DevServer;
