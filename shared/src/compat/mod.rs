//! Released paths and names that the code itself no longer uses.
//!
//! Each module here is handed on, by a glob, in the module that had those names.

mod estimate;

use crate::model::phase::{Phase, Progress};
use crate::model::problem::Problem;
use crate::publication::Occupant;

pub mod root {
    pub mod access {
        #[doc(inline)]
        pub use crate::sidecar::access::Writer;
    }

    pub mod contract {
        #[doc(inline)]
        pub use crate::model::contract::{
            PREFIX, annotation, is_data_key, is_label_key, is_label_value, is_namespace_name, is_object_name,
            is_ours, label, limit, port,
        };

        pub mod template {
            #[doc(inline)]
            pub use crate::model::contract::template::{
                AFTER, ALLOW_EMPTY, CONTAINERS, MOUNT_PATH, ON_CHANGE, ONCE, PORT, RELOAD_SIGNAL, RELOAD_URL,
                REQUIRE, RESOURCES, SECRETS, STACK,
            };

            pub const ALL: [&str; 13] = [
                STACK,
                MOUNT_PATH,
                CONTAINERS,
                SECRETS,
                REQUIRE,
                ALLOW_EMPTY,
                ONCE,
                ON_CHANGE,
                RELOAD_URL,
                RELOAD_SIGNAL,
                RESOURCES,
                AFTER,
                PORT,
            ];
        }
    }

    pub mod document {
        #[doc(inline)]
        pub use crate::model::document::{Unreadable, parse};
    }

    pub mod footprint {
        #[doc(inline)]
        pub use crate::compat::estimate::{check, check_parsing};
        #[doc(inline)]
        pub use crate::render::memory::{layer_budget, over_budget};
    }

    pub mod generation {
        #[doc(inline)]
        pub use crate::render::generation::{
            Change, Claim, Explanation, File, Generation, Setting, Value, diff,
        };
        #[doc(inline)]
        pub use crate::render::pipeline::{check, generate, regenerate};
    }

    pub mod glob {
        #[doc(inline)]
        pub use crate::model::glob::{is_glob, matches};
    }

    pub mod impact {
        #[doc(inline)]
        pub use crate::sidecar::impact::{
            Action, Endpoint, Level, Notice, OnChange, Owed, PendingChanges as Ledger, Signal,
        };
    }

    pub mod layer {
        #[doc(inline)]
        pub use crate::model::{keys::unknown_keys, weight::Weight};
        #[doc(inline)]
        pub use crate::render::layer::{Layer, PassedOver, Requirement, Selection, Why, select};
        #[doc(inline)]
        pub use crate::render::options::Options;
    }

    pub mod manifest {
        #[doc(inline)]
        pub use crate::kubernetes::manifest::{
            Document, Finding, Item, Location, MAX_BYTES, Manifests, Syntax, read,
        };
    }

    pub mod pace {
        #[doc(inline)]
        pub use crate::model::backoff::Backoff;
        #[doc(inline)]
        pub use crate::sidecar::{debounce::Debounce as Burst, removals::Removals, removals::Verdict};
    }

    pub mod problem {
        #[doc(inline)]
        pub use crate::model::problem::{Place, Position, Problem, Reason, Severity};
    }

    pub mod rbac {
        #[doc(inline)]
        pub use crate::inject::rbac::roles;
    }

    pub mod selector {
        #[doc(inline)]
        pub use crate::kubernetes::selector::{Selector, read_labels_file};
        #[doc(inline)]
        pub use crate::model::snapshot::Labels;
    }

    pub mod snapshot {
        #[doc(inline)]
        pub use crate::kubernetes::wire::{Metadata, Wire};
        #[doc(inline)]
        pub use crate::model::snapshot::{
            Content, Gap, Kind, Lookup, Namespace, Object, ObjectId, Owner, Snapshot,
        };
    }

    pub mod spec {
        #[doc(inline)]
        pub use crate::render::layer::{LayerQuery as Wants, Secrets};
        #[doc(inline)]
        pub use crate::sidecar::spec::{
            AgentFlags, AgentSpec, BadFlag, LayerDir, Listen, LogFormat, LogLevel, Logging, PodIdentity,
        };
    }

    pub mod status {
        #[doc(inline)]
        pub use crate::model::phase::Phase;
        #[doc(inline)]
        pub use crate::sidecar::status::{AgentStatus, LayerStatus, OwedStatus, StreamStatus};
    }

    pub mod text {
        #[doc(inline)]
        pub use crate::model::text::{Escaped as Inert, duration, list, nearest, switch};
    }
}

pub mod publication {
    #[doc(inline)]
    pub use crate::publication::unpruned_copies as spared_copies;
}

pub mod preview {
    #[doc(inline)]
    pub use crate::kubernetes::disruption::Budgets;
    #[doc(inline)]
    pub use crate::kubernetes::workload::{WorkloadKind, WorkloadName};
    #[doc(inline)]
    pub use crate::preview::ClusterState as World;

    pub mod publisher {
        #[doc(inline)]
        pub use crate::preview::installation::{Deployed, RulesFile, SELECTOR, sole_instance};
    }
}

pub mod check {
    pub use crate::preview::check::CheckReport as Report;
}

pub mod diff {
    pub use crate::preview::diff::DiffReport as Report;
}

pub mod explain {
    pub use crate::preview::explain::ExplainReport as Report;
}

pub mod render {
    pub use crate::preview::render::RenderReport as Report;
}

pub mod status {
    pub use crate::preview::status::StatusReport as Report;
}

impl Phase {
    /// The phase of an agent with these problems. `ready` says that a generation is on disk,
    /// `synced` that the layers have been read in full, and `busy` that a write or an action is due.
    pub fn of<'a>(
        problems: impl IntoIterator<Item = &'a Problem>,
        ready: bool,
        synced: bool,
        busy: bool,
    ) -> Self {
        Self::given(problems, Progress { ready, synced, busy })
    }
}

impl Occupant {
    /// The same as [`Occupant::Foreign`].
    #[allow(non_upper_case_globals, reason = "it stands for a variant, in patterns too")]
    pub const Stranger: Self = Self::Foreign;
}
