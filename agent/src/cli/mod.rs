//! The commands for people. They gather input and print; what they decide is in `laminate_shared`.

pub(crate) mod inject;
pub(crate) mod input;
pub(crate) mod rbac;
