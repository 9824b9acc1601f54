//! `laminate publisher`, as a process against a real API server.

mod collecting;
mod copying;
mod drift;
mod faults;
mod leadership;
mod ownership;
mod pruning;
mod remote;
mod replicas;
mod rollouts;
mod rules;
mod scale;
mod site;
mod targets;
