//! What a list and the watch after it tell.

use crate::Problem;

#[derive(Debug, Clone)]
pub enum Update<T> {
    /// Everything that there is, in place of all that came before. The receiver is now current.
    Listed(Vec<T>),
    Put(T),
    /// Deleted, or no longer selected.
    Gone(T),
    /// The server no longer has the version to go on from, which is routine. A `Listed` follows.
    Expired,
    /// The receiver is out of date until the next `Listed`.
    Failed(Box<Problem>),
}
