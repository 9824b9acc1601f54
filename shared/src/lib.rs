//! Loads layers, merges them exactly as an agent does, and explains the result.
//!
//! The names here keep working in later releases. The crates behind them are internal, and change freely.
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
//! let winners: Vec<(&str, &str)> = settings.iter().map(|setting| (&*setting.path, &*setting.winner.layer.name)).collect();
//! assert_eq!(winners, [("port", "defaults"), ("tls", "policy")]);
//! ```

pub use laminate_merge::generation::{Explanation, Generation};
pub use laminate_merge::layer::{LayerQuery, Request};
pub use laminate_model::kubernetes::manifest::{Manifests, read as read_manifests};
pub use laminate_model::{Problem, Snapshot};
pub use laminate_sidecar::admission::preview::{Built, build};
