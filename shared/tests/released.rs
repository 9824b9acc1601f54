//! What was written against the first release of this crate still compiles, and means the same.
//!
//! `tests/released` goes further, and builds that release's whole binary against this crate.

use laminate_shared::problem::Reason;
use laminate_shared::publication::Occupant;
use laminate_shared::status::Phase;

#[allow(unused_imports, reason = "each path only has to resolve")]
mod paths {
    mod access {
        use laminate_shared::access::Writer;
    }
    mod admission {
        use laminate_shared::admission::{Candidate, MAX_BYTES, Request, Verdict, mutate, validate};
    }
    mod admission_certificates {
        use laminate_shared::admission::certificates::{Certificate, Certificates, KEY, Schedule, Trust};
    }
    mod contract {
        use laminate_shared::contract::{
            PREFIX, is_data_key, is_label_key, is_label_value, is_namespace_name, is_object_name, is_ours,
        };
    }
    mod contract_annotation {
        use laminate_shared::contract::annotation::{
            AS, DIR, KEEP, KEYS, MERGE, MODE, OF_LAYER, OF_PUBLICATION, OF_REPLICA, ON_REQUEST, PODS,
            REQUEST, REQUIRE, SOURCE, SOURCE_VERSION, TO, TO_SELECTOR, WEIGHT,
        };
    }
    mod contract_label {
        use laminate_shared::contract::label::{INJECT, OF_OBJECT, PUBLISH, PUBLISHER, STACK};
    }
    mod contract_limit {
        use laminate_shared::contract::limit::{DEPTH, FILE_BYTES, GENERATION_BYTES, LAYERS};
    }
    mod contract_port {
        use laminate_shared::contract::port::{AGENT, PUBLISHER, WEBHOOK, WEBHOOK_TLS};
    }
    mod contract_template {
        use laminate_shared::contract::template::{
            AFTER, ALL, ALLOW_EMPTY, CONTAINERS, MOUNT_PATH, ON_CHANGE, ONCE, PORT, RELOAD_SIGNAL,
            RELOAD_URL, REQUIRE, RESOURCES, SECRETS, STACK,
        };
    }
    mod document {
        use laminate_shared::document::{Unreadable, parse};
    }
    mod footprint {
        use laminate_shared::footprint::{check, check_parsing, layer_budget, over_budget};
    }
    mod generation {
        use laminate_shared::generation::{
            Change, Claim, Explanation, File, Generation, Setting, Value, check, diff, generate, regenerate,
        };
    }
    mod glob {
        use laminate_shared::glob::{is_glob, matches};
    }
    mod impact {
        use laminate_shared::impact::{Action, Endpoint, Ledger, Level, Notice, OnChange, Owed, Signal};
    }
    mod inject {
        use laminate_shared::inject::{
            Agent, Injection, Options, Output, Resources, Template, filter, image, inject,
        };
    }
    mod layer {
        use laminate_shared::layer::{
            Layer, Options, PassedOver, Requirement, Selection, Weight, Why, select, unknown_keys,
        };
    }
    mod manifest {
        use laminate_shared::manifest::{
            Document, Finding, Item, Location, MAX_BYTES, Manifests, Syntax, read,
        };
    }
    mod pace {
        use laminate_shared::pace::{Backoff, Burst, Removals, Verdict};
    }
    mod preview {
        use laminate_shared::preview::{
            AgentId, Budgets, Choice, Consumer, LayerName, Merged, Outcome, Partial, PodState, Shown,
            Unpicked, Workload, WorkloadId, WorkloadKind, WorkloadName, World, did_you_mean, short,
        };
    }
    mod preview_apply {
        use laminate_shared::preview::apply::{History, LastApplied, applied};
    }
    mod preview_check {
        use laminate_shared::preview::check::{Entry, Report, Verdict, everything, only};
    }
    mod preview_diff {
        use laminate_shared::preview::diff::{Change, Effect, ObjectChange, Reach, Report, report};
    }
    mod preview_explain {
        use laminate_shared::preview::explain::{Claim, NotSelected, Query, Report, Setting, report};
    }
    mod preview_publisher {
        use laminate_shared::preview::publisher::{Deployed, RulesFile, SELECTOR, sole_instance};
    }
    mod preview_render {
        use laminate_shared::preview::render::{File, Report, report};
    }
    mod preview_status {
        use laminate_shared::preview::status::{
            Answers, Focus, LayerRow, PodRow, PublicationRow, Publisher, Report, State, report,
        };
    }
    mod problem {
        use laminate_shared::problem::{Place, Position, Problem, Reason, Severity};
    }
    mod publication {
        use laminate_shared::publication::{
            Config, DEFAULT_INSTANCE, FailingTarget, Inventory, Occupant, OwnerName, Payload, Plan,
            Publication, PublicationStatus, Publications, PublisherStatus, Remotes, Replica, Rules, Source,
            Step, Verdict, Write, check, decide, plan, published, spared_copies, statuses, unmet_requests,
        };
    }
    mod publication_lease {
        use laminate_shared::publication::lease::{Election, Record};
    }
    mod rbac {
        use laminate_shared::rbac::roles;
    }
    mod selector {
        use laminate_shared::selector::{Labels, Selector, read_labels_file};
    }
    mod snapshot {
        use laminate_shared::snapshot::{
            Content, Gap, Kind, Lookup, Metadata, Namespace, Object, ObjectId, Owner, Snapshot, Wire,
        };
    }
    mod spec {
        use laminate_shared::spec::{
            AgentFlags, AgentSpec, BadFlag, LayerDir, Listen, LogFormat, LogLevel, Logging, PodIdentity,
            Secrets, Wants,
        };
    }
    mod status {
        use laminate_shared::status::{AgentStatus, LayerStatus, OwedStatus, Phase, StreamStatus};
    }
    mod text {
        use laminate_shared::text::{Inert, duration, list, nearest, switch};
    }
}

#[test]
fn renamed_items_mean_what_they_did() {
    assert!(matches!(Occupant::Foreign, Occupant::Stranger));
    assert_eq!(Phase::of(&[], true, false, false), Phase::Stale);
    assert_eq!(Phase::of(&[], true, true, true), Phase::Applying);
    assert_eq!(laminate_shared::text::Inert("a\nb").to_string(), "a\\nb");
}

#[test]
fn events_keep_their_reasons() {
    let released = "BadAnnotation UnknownKey MissingLayer UnknownPodLabels Unreadable Limit Syntax Conflict \
        Encoding Duplicate Ambiguous SeveralDocuments BadListItem BadPath ShapeChanged DottedKey \
        OptionIgnored Refused OutOfBounds MissingKey MissingSource MissingOwner Clash Held UnmetRequest \
        BadRules BadTemplate NotInjected FrozenMount ExposedSecrets Certificate BadManifest Forbidden \
        Unreachable SyncTimeout WriteFailed OutputChanged ShutOut ActionFailed EvictionHeld";
    let current = Vec::from_iter(Reason::ALL.iter().map(|reason| reason.event_reason()));
    for reason in released.split(' ') {
        assert!(current.contains(&reason.to_owned()), "{reason}");
    }
}
