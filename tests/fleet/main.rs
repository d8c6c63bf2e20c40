//! A server and its gateways in one process. `docs/testing.md` describes the harness.

#![cfg(test)]

mod alerts;
mod checkup;
mod delivery;
mod feed;
mod harness;
mod honest_life;
mod receipts;
mod retention;
mod rows_read;
mod rules;
mod searches;
mod silence;
mod steps;
mod tamper;
