//! Names the object that a publication copies.

use std::fmt::{self, Display};

use laminate_model::{Escaped, ObjectId};
use serde::{Deserialize, Serialize};

/// Which object a publication copies.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Source {
    #[serde(flatten)]
    pub object: ObjectId,
    /// The file that leads to its cluster, if that is another one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubeconfig: Option<String>,
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.object)?;
        self.kubeconfig.iter().try_for_each(|path| write!(f, " via {}", Escaped(path)))
    }
}
