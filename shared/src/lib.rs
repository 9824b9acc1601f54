//! Laminate's decisions, as plain functions with no I/O.
//!
//! # Load layers, merge, explain
//!
//! The names at the root of this crate are its facade. They merge layers exactly as an agent does.
//!
//! ```
//! use laminate_shared::{Generation, LayerQuery, Manifests, Request, build, read_manifests};
//!
//! let yaml = r#"
//! apiVersion: v1
//! kind: ConfigMap
//! metadata: {name: defaults, labels: {laminate.dev/stack: web}}
//! data: {app.yaml: "{port: 80, tls: false}"}
//! ---
//! apiVersion: v1
//! kind: ConfigMap
//! metadata: {name: policy, labels: {laminate.dev/stack: web}, annotations: {laminate.dev/weight: "-10"}}
//! data: {app.yaml: "tls: true"}
//! "#;
//! let documents = read_manifests("layers.yaml", yaml.as_bytes()).unwrap();
//! let snapshot = Manifests::collect(&documents, "shop").snapshot;
//!
//! let query = LayerQuery { stacks: vec!["web".to_owned()], ..LayerQuery::default() };
//! let request = Request { namespace: "shop", query: &query, extra: &Default::default(), labels: None, isolate: false };
//! let generation = build(&snapshot, request, None, &Generation::default()).generation.unwrap();
//!
//! let settings = generation.files["app.yaml"].explain(false).settings;
//! let winners: Vec<(&str, &str)> = settings.iter().map(|own| (&*own.path, &*own.winner.layer.name)).collect();
//! assert_eq!(winners, [("port", "defaults"), ("tls", "policy")]);
//! ```
//!
//! # What stays
//!
//! The facade and everything else that this documentation shows keep working in every later release.
//! What is hidden from it is internal: it is public only so that the `laminate` binary can use it.

// Each folder imports only those before it.
#[doc(hidden)]
pub mod model;

#[doc(hidden)]
pub mod kubernetes;

#[doc(hidden)]
pub mod render;

#[doc(hidden)]
pub mod sidecar;

pub mod publication;

pub mod inject;

pub mod admission;

pub mod preview;

mod compat;

pub use compat::root::*;
#[doc(inline)]
pub use kubernetes::manifest::{Manifests, read as read_manifests};
#[doc(inline)]
pub use model::{problem::Problem, snapshot::Snapshot};
#[doc(inline)]
pub use render::generation::{Explanation, Generation};
#[doc(inline)]
pub use render::layer::{LayerQuery, Request};
#[doc(inline)]
pub use render::pipeline::{Built, build};
