//! Checks the harness itself: a test of the product proves nothing if its instruments do not work.

mod api;
mod pods;
mod processes;
mod proxy;
