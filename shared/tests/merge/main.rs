//! The merge, through the functions that the agent and the commands call.

#![cfg(test)]

mod cases;
mod support;
