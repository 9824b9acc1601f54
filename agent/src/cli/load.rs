//! Gathers the world that a command is about: from `-f` if there is one, else from the cluster.

use anyhow::{Error, Result, anyhow};
use laminate_shared::manifest::Manifests;
use laminate_shared::preview::{Choice, Consumer, Unpicked, World};
use laminate_shared::publication::Config;

use super::flags::{Connection, Publishing, Subject};
use super::input::Files;
use super::output::Faults;
use super::survey::{Survey, only};
use crate::io::Usage;

/// The flags that say where to look, and at whom.
#[derive(Debug, Clone, clap::Args)]
pub(super) struct Source {
    #[command(flatten)]
    pub(super) files: Files,
    #[command(flatten)]
    pub(super) subject: Subject,
    #[command(flatten)]
    pub(super) publishing: Publishing,
    #[command(flatten)]
    pub(super) connection: Connection,
}

impl Source {
    pub(super) fn is_live(&self) -> bool {
        self.files.paths.is_empty()
    }

    /// A file that does not parse is among the findings.
    pub(super) fn manifests(&self, namespace: &str) -> Result<Manifests> {
        let input = self.files.read()?;
        let mut manifests = Manifests::collect(&input.documents, namespace);
        manifests.findings.splice(..0, input.errors);
        Ok(manifests)
    }

    /// The world of the manifests alone. It needs no cluster, and so no context to take a namespace from.
    pub(super) fn offline(&self) -> Result<World> {
        let namespace = self.subject.namespace.as_deref().unwrap_or("default");
        let config = self.publishing.over(Config::default())?;
        Ok(World::of_manifests(self.manifests(namespace)?, namespace, &config))
    }

    /// The one agent that is meant, and all that it sees.
    pub(super) async fn one_agent(&self) -> Result<(World, Consumer)> {
        let mut choice = self.subject.choice()?;
        if !self.is_live() {
            let mut world = self.offline()?;
            world.ensure_sound().map_err(Faults)?;
            let consumer = choice.pick(&world).map_err(unpicked)?;
            // A source that is out of sight matters only if it is published to this agent's namespace.
            world.partial.clear();
            world.check_publications(
                &self.publishing.over(Config::default())?,
                only(&consumer.namespace).as_ref(),
            );
            return Ok((world, consumer));
        }
        let mut survey = Survey::new(self.connection.api());
        let namespace = survey.namespace(choice.namespace.as_deref()).await?;
        choice.namespace = Some(namespace.clone());
        chosen(&mut survey, &choice, &namespace).await?;
        let consumer = choice.pick(&survey.world).map_err(unpicked)?;
        // Other workloads that are out of sight take nothing from the answer for this one.
        survey.world.partial.clear();
        Ok((survey.world, consumer))
    }
}

/// Reads the workload that `choice` names, or else those of the namespace, and their layers.
pub(super) async fn chosen(survey: &mut Survey, choice: &Choice, namespace: &str) -> Result<()> {
    let scope = only(namespace);
    match &choice.workload {
        Some(name) => survey.world.workloads = vec![survey.workload(namespace, name).await?],
        None if choice.stacks.is_empty() => survey.workloads(&scope).await?,
        None => {}
    }
    let consumers: Vec<Consumer> = survey.world.consumers().cloned().collect();
    survey.layers(&scope, &consumers).await?;
    if survey.world.snapshot.objects.is_empty() && survey.world.workloads.is_empty() {
        survey.ensure_namespace(namespace).await?;
    }
    Ok(())
}

pub(super) fn unpicked(why: Unpicked) -> Error {
    match why {
        Unpicked::Ambiguous(message) => Usage(message).into(),
        Unpicked::Unknown(message) => anyhow!(message),
        Unpicked::Invalid(findings) => Faults(findings).into(),
    }
}
