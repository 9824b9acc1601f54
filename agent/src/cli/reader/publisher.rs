//! Reads what a publisher reads: its settings, its sources, the namespaces and their replicas.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use laminate_model::kubernetes::{Metadata, Resources};
use laminate_model::{Kind, Namespace, Object, Snapshot, annotation, label};
use laminate_preview::installation::{
    Deployed, RulesFile, SELECTOR, WEBHOOK, agent_resources, sole_instance,
};
use laminate_preview::status::Publisher;
use laminate_publication::{Config, DEFAULT_INSTANCE, Inventory, Publications, Rules, Search, Write, plan};
use serde_json::Value;

use super::{ClusterReader, Scope, denial, permitted, spread};
use crate::cli::flags::Publishing;
use crate::io::api::{ApiError, Target, read_metadata, read_object};

const KINDS: [Kind; 2] = [Kind::ConfigMap, Kind::Secret];

impl ClusterReader {
    /// The publisher's settings: as given, else as deployed, else those that let every namespace publish.
    ///
    /// Read the layers first. Their replicas tell which of several publishers is meant.
    pub(in crate::cli) async fn publisher(&self, flags: &Publishing) -> Result<Publisher> {
        let instance = flags.instance.as_deref().or(sole_instance(&self.cluster.snapshot));
        let assumed =
            Config { instance: instance.unwrap_or(DEFAULT_INSTANCE).to_owned(), ..Config::default() };
        let deployed = if flags.names_sources() { None } else { self.deployed(instance).await? };
        let Some(Deployed { config, rules: file, targets }) = deployed else {
            return Ok(Publisher {
                config: flags.over(assumed)?,
                certain: flags.names_sources(),
                ..Publisher::default()
            });
        };
        let (rules, rules_file) = match file {
            RulesFile::None => (Some(Rules::default()), None),
            RulesFile::Mounted(id, key) => {
                let found = self.find::<Value>(&Target::object(&id)).await?.ok().flatten();
                (found.and_then(|map| map["data"][&key].as_str()?.parse().ok()), Some(id))
            }
            RulesFile::Elsewhere => (None, None),
        };
        let certain = config.source_namespaces.is_some() && (rules.is_some() || flags.rules.is_some());
        Ok(Publisher {
            config: flags.over(Config { rules: rules.unwrap_or_default(), ..config })?,
            certain,
            rules_file,
            targets,
        })
    }

    async fn deployed(&self, instance: Option<&str>) -> Result<Option<Deployed>> {
        let target = Target::new("apps/v1", "deployments").labelled(SELECTOR);
        let reader = |json: &str| Some(Deployed::read(&serde_json::from_str(json).ok()?));
        let mut all: Vec<Deployed> =
            permitted(self.api.list(&target, &reader).await)?.into_iter().flatten().flatten().collect();
        if all.len() > 1 || instance.is_some() {
            all.retain(|deployed| deployed.config.instance == instance.unwrap_or(DEFAULT_INSTANCE));
        }
        if let [one, _, ..] = all.as_slice() {
            bail!("several publishers are named {}; pass --source-namespace", one.config.instance);
        }
        Ok(all.pop())
    }

    /// Learns which resources the webhook gives agents, if its Deployment can be seen. Call it before reading workloads.
    pub(in crate::cli) async fn webhook(&mut self) -> Result<(), ApiError> {
        let target = Target::new("apps/v1", "deployments").labelled(WEBHOOK);
        let read = |json: &str| Some(agent_resources(&serde_json::from_str(json).ok()?));
        let all: Vec<Option<Resources>> = permitted(self.api.list(&target, &read).await)?.unwrap_or_default();
        if let [Some(resources)] = all.as_slice() {
            self.cluster.agent_resources = resources.clone();
        }
        Ok(())
    }

    /// Reads the layers of each namespace outside `scope` where replicas meet, since a local layer's options
    /// decide whether those conflict.
    pub(in crate::cli) async fn layers_beside_replicas(&mut self, scope: &Scope) -> Result<(), ApiError> {
        self.cluster.scope.clone_from(scope);
        let is_outside = |namespace: &String| scope.as_ref().is_some_and(|names| !names.contains(namespace));
        let objects = self.cluster.snapshot.objects.values();
        let replicas = objects
            .filter(|object| is_outside(&object.id.namespace) && object.label(label::PUBLISHER).is_some());
        let mut seen = BTreeSet::new();
        let meet = replicas
            .filter_map(|replica| Some((&replica.id.namespace, replica.label(label::STACK)?)))
            .any(|stack| !seen.insert(stack));
        if meet { self.layers(&None, &[]).await } else { Ok(()) }
    }

    /// Reads the sources. Gives a statement for each list that was refused.
    pub(in crate::cli) async fn sources(
        &mut self,
        config: &Config,
        asked: &Scope,
    ) -> Result<Vec<String>, ApiError> {
        let mut unseen = Vec::new();
        for kind in KINDS {
            let marked = Target::of(kind).labelled(label::PUBLISH);
            for (namespace, target) in spread(&marked, &config.source_namespaces) {
                let Err(error) = self.objects(kind, &target).await? else { continue };
                unseen.push(format!("publications are out of sight: {}", denial(&error)));
                // Those in the user's namespaces can still be seen.
                for (_, target) in spread(&marked, asked).into_iter().filter(|_| namespace.is_none()) {
                    let _refused = self.objects(kind, &target).await?;
                }
            }
        }
        let ruled = config.rules.sources().filter(|source| source.kubeconfig.is_none());
        for id in ruled.map(|source| &source.object).collect::<BTreeSet<_>>() {
            self.object(id).await?;
        }
        for search in config.rules.searches() {
            unseen.extend(self.collect(search, asked).await?);
        }
        Ok(unseen)
    }

    /// Reads what a rule collects: everywhere, or else where it names and in the namespaces that the user has `asked` about.
    async fn collect(&mut self, search: &Search, asked: &Scope) -> Result<Option<String>, ApiError> {
        let (kind, mut unseen) = (search.kind, None);
        let (target, read) =
            (Target::of(kind).labelled(&search.label_selector()), move |json: &str| read_object(kind, json));
        let mut refused = |error: ApiError| {
            unseen = Some(format!("what a rule collects is out of sight: {}", denial(&error)))
        };
        let mut found: Vec<Object> = Vec::new();
        match permitted(self.api.list(&target, &read).await)? {
            Ok(all) => found = all,
            Err(error) => {
                search.has_globs().then(|| refused(error));
                let names =
                    search.named_namespaces().map(str::to_owned).chain(asked.iter().flatten().cloned());
                for (_, target) in spread(&target, &Some(names.collect())) {
                    found.extend(
                        permitted(self.api.list(&target, &read).await)?
                            .map_err(&mut refused)
                            .unwrap_or_default(),
                    );
                }
            }
        }
        if search.reads_namespace_labels() {
            let all = self
                .metadata(Target::new("v1", "namespaces"))
                .await?
                .map_err(&mut refused)
                .unwrap_or_default();
            let excluded: BTreeSet<String> = all
                .into_iter()
                .filter(|namespace| !search.admits(&namespace.clone().into()))
                .map(|namespace| namespace.name)
                .collect();
            found.retain(|object| !excluded.contains(&object.id.namespace));
        }
        found
            .into_iter()
            .filter(|object| search.matches(object))
            .for_each(|object| self.cluster.snapshot.insert(object));
        Ok(unseen)
    }

    /// Reads the namespaces of `scope`, and the replicas in them. Gives a statement if it may not.
    pub(in crate::cli) async fn replicas(
        &mut self,
        publisher: &Publisher,
        scope: &Scope,
    ) -> Result<Option<String>, ApiError> {
        let unseen = self.namespaces(&publisher.config, scope).await?;
        let targets = &publisher.targets;
        self.cluster.snapshot.namespaces.retain(|name, _| targets.is_empty() || targets.contains(name));
        for kind in KINDS {
            for (namespace, target) in spread(&Target::of(kind).labelled(label::PUBLISHER), scope) {
                if let Err(error) = self.objects(kind, &target).await? {
                    self.gap(kind, namespace, None, &error);
                }
            }
        }
        Ok(unseen)
    }

    async fn namespaces(&mut self, config: &Config, scope: &Scope) -> Result<Option<String>, ApiError> {
        let all = Target::new("v1", "namespaces");
        let mut unseen = None;
        let mut found: Vec<Metadata> = Vec::new();
        if scope.is_none() {
            found = self
                .metadata(all.clone())
                .await?
                .map_err(|error| unseen = Some(denial(&error)))
                .unwrap_or_default();
        }
        // Without its labels, a namespace is known well enough only to publications that go by name.
        let by_name = config.rules.sources().next().is_none()
            && config.rules.searches().next().is_none()
            && self.cluster.snapshot.objects.values().all(|object| {
                object
                    .annotation(annotation::TO_SELECTOR)
                    .or(object.annotation(annotation::ON_REQUEST))
                    .is_none()
            });
        for name in scope.iter().flatten() {
            match self.find::<Value>(&all.clone().named(name)).await? {
                Ok(namespace) => found.extend(namespace.and_then(|json| read_metadata(&json.to_string()))),
                Err(_) if by_name => found.push(Metadata { name: name.clone(), ..Metadata::default() }),
                Err(error) => unseen = Some(denial(&error)),
            }
        }
        self.cluster
            .snapshot
            .namespaces
            .extend(found.into_iter().map(|namespace| (namespace.name.clone(), Namespace::from(namespace))));
        Ok(unseen.map(|denial| format!("where publications go is not known: {denial}")))
    }

    /// Reads whatever has the name of a replica that would be created in `planned`. It has no label to list it by.
    pub(in crate::cli) async fn foreign_objects(
        &mut self,
        planned: &Snapshot,
        config: &Config,
        scope: &Scope,
    ) -> Result<(), ApiError> {
        let steps =
            plan(&Inventory::of(planned, &config.instance), &Publications::read(planned, config)).steps;
        let created = steps.into_iter().filter(|step| matches!(step.write, Write::Create(_)));
        for (kind, name) in created.map(|step| (step.slot.kind, step.slot.name)).collect::<BTreeSet<_>>() {
            for (_, target) in spread(&Target::of(kind).named(&name), scope) {
                let _refused = self.objects(kind, &target).await?;
            }
        }
        Ok(())
    }

    /// Reads all that bears on the publications from or to `scope`, and says whether it was allowed to.
    pub(in crate::cli) async fn publications(
        &mut self,
        publisher: &Publisher,
        scope: &Scope,
        follow: bool,
    ) -> Result<bool, ApiError> {
        let config = &publisher.config;
        let mut unseen = self.sources(config, scope).await?;
        // Those that are marked for publishing in vain.
        for kind in KINDS.into_iter().filter(|_| config.source_namespaces.is_some()) {
            for (_, target) in spread(&Target::of(kind).labelled(label::PUBLISH), scope) {
                let _refused = self.objects(kind, &target).await?;
            }
        }
        let publications = Publications::read(&self.cluster.snapshot, config);
        let from = |names: &BTreeSet<String>| {
            publications.iter().any(|publication| names.contains(&publication.source.object.namespace))
        };
        let mut reach = scope.clone();
        if follow && scope.as_ref().is_some_and(from) {
            match permitted(
                self.api
                    .list(&Target::of(Kind::ConfigMap).labelled(label::PUBLISHER).metadata_only(), &|_| {
                        Some(())
                    })
                    .await,
            )? {
                Ok(_) => reach = None,
                Err(error) => unseen.push(format!("replicas elsewhere are out of sight: {}", denial(&error))),
            }
        }
        unseen.extend(self.replicas(publisher, &reach).await?);
        self.foreign_objects(&self.cluster.snapshot.clone(), config, &reach).await?;
        let complete = unseen.is_empty();
        self.cluster.partial.extend(unseen);
        Ok(complete)
    }
}
