//! All that is known of one layer: its latest version, the one that runs, and the verdict.

use std::sync::Arc;

use laminate_merge::layer::{Fault, Layer};
use laminate_merge::memory;
use laminate_model::{Problem, annotation};

use super::refusal::Refusal;
use crate::digest::Digest;
use crate::status::LayerStatus;

#[derive(Debug)]
pub(crate) struct Version {
    pub layer: Layer,
    pub digest: Digest,
}

#[derive(Debug, Default)]
pub(crate) struct Row {
    pub(super) role: Role,
    /// `None` if the layer cannot be read, or is deleted.
    pub(super) latest: Option<Arc<Version>>,
    /// The layer's version in the last set that passed.
    pub(super) passed: Option<Arc<Version>>,
    /// Set while `passed` has yet to pass again, because a base or a policy has changed in a way that some layer fails.
    pub(super) suspension: Option<Suspension>,
    /// The layer's version in the files that the app last accepted. A rollback returns to it.
    pub accepted: Option<Accepted>,
    /// Why `latest` does not run.
    pub refusal: Option<Refusal>,
    /// Whether `latest` was in the change that made the checker or the app reject all layers together.
    pub(super) is_blamed: bool,
    /// How many changes with this layer the app has refused, since it last accepted a version of the layer.
    pub(super) rejections: u32,
    /// Whether the layer has lost its text, and may be set aside all the same so that a policy arrives.
    pub(super) is_expendable: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The layer runs at its latest version, or the files stay as they are. Without `isolate`, every layer is essential.
    Essential,
    /// The layer may stay at an earlier version, or stay out.
    Isolable,
    #[default]
    Deleted,
}

/// Which version of a suspended layer is tried next. The latest gets one try, or a stream of edits could hold all files.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Suspension {
    TryLatest,
    TryPassed,
}

#[derive(Debug)]
pub(crate) struct Accepted {
    pub status: LayerStatus,
    pub digest: Digest,
    /// `None` if the agent has restarted since, and could not store the text.
    pub version: Option<Arc<Version>>,
}

/// How far a change to the table reaches. Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Nothing,
    /// An isolable layer has a new version.
    Edit,
    /// A layer has left the set that passed, and what remains has not passed as a whole.
    Deletion,
    Essential,
}

impl From<&Arc<Version>> for Accepted {
    fn from(version: &Arc<Version>) -> Self {
        Self { status: (&version.layer).into(), digest: version.digest, version: Some(Arc::clone(version)) }
    }
}

impl Version {
    /// Whether both give the same files. Their `resourceVersion`s may differ.
    fn is_same(&self, other: &Self) -> bool {
        self.digest == other.digest
            && Layer { object: Arc::clone(&other.layer.object), ..self.layer.clone() } == other.layer
    }

    pub(super) fn bytes(&self) -> u64 {
        memory::of_layer(&self.layer.object)
    }

    /// Whether a layer that failed with an error of its own beside `earlier` may pass beside this version: options and
    /// shared files decide how a layer is read, and all layers share one budget.
    pub(super) fn may_mend_others(&self, earlier: &Self) -> bool {
        let (new, old) = (&self.layer, &earlier.layer);
        (&new.merge, &new.dir) != (&old.merge, &old.dir)
            || old.object.data.keys().any(|key| !new.object.data.contains_key(key))
            || earlier.bytes().saturating_sub(self.bytes()) > 16 << 10
    }
}

impl Row {
    pub(super) fn set_latest(&mut self, latest: Arc<Version>, role: Role) -> Reach {
        let was_essential = self.is_essential();
        let is_same = |version: &Option<Arc<Version>>| {
            version.as_ref().is_some_and(|known| Arc::ptr_eq(known, &latest) || known.is_same(&latest))
        };
        let is_unchanged = is_same(&self.latest) && self.role == role;
        let found =
            self.accepted.as_mut().filter(|known| known.version.is_none() && known.digest == latest.digest);
        if let Some(accepted) = found {
            accepted.version = Some(Arc::clone(&latest));
            self.passed = Some(Arc::clone(&latest));
        } else if is_same(&self.passed) {
            self.passed = Some(Arc::clone(&latest));
        }
        self.refusal.take_if(|refusal| role == Role::Essential || refusal.digest != Some(latest.digest));
        if let Some(refusal) = &mut self.refusal {
            (refusal.fault.weight, refusal.fault.version) =
                (latest.layer.weight, latest.layer.object.version.clone());
        }
        (self.latest, self.role) = (Some(latest), role);
        // A mere suspect must not hold all files, so the app is asked about it again.
        let has_lost_its_text = self.has_lost_its_text();
        self.refusal.take_if(|refusal| has_lost_its_text && refusal.is_one_of_several_suspects());
        self.is_blamed &= is_unchanged;
        match is_unchanged {
            true => Reach::Nothing,
            false if was_essential || self.is_essential() => Reach::Essential,
            false => Reach::Edit,
        }
    }

    pub(super) fn set_unreadable(&mut self, fault: &Fault) -> Reach {
        let is_news = self.latest.take().is_some() || self.role != Role::Isolable;
        (self.role, self.refusal) = (Role::Isolable, Some(Refusal::new(fault.clone(), None)));
        if is_news { Reach::Edit } else { Reach::Nothing }
    }

    pub(super) fn is_essential(&self) -> bool {
        self.role == Role::Essential || self.has_lost_its_text() && !self.is_expendable
    }

    /// Whether the app runs a version that a restart has lost. To set the layer aside would take its settings from the
    /// app, so the layer counts as essential.
    pub(super) fn has_lost_its_text(&self) -> bool {
        self.role == Role::Isolable
            && self.passed.is_none()
            && self.accepted.as_ref().is_some_and(|accepted| accepted.version.is_none())
    }

    pub(super) fn is_latest(&self, version: &Arc<Version>) -> bool {
        self.latest.as_ref().is_some_and(|latest| Arc::ptr_eq(latest, version))
    }

    /// The latest version, unless the app has accepted it.
    pub(super) fn unaccepted(&self) -> Option<&Arc<Version>> {
        self.latest.as_ref().filter(|latest| !self.has_accepted(latest))
    }

    pub(super) fn has_accepted(&self, version: &Version) -> bool {
        self.accepted.as_ref().is_some_and(|accepted| accepted.digest == version.digest)
    }

    /// Whether the layer has a version that awaits its first verdict, or is suspended.
    pub(super) fn is_waiting(&self) -> bool {
        let has_passed = self.passed.as_ref().is_some_and(|passed| self.is_latest(passed));
        let is_new = self.latest.is_some() && self.refusal.is_none() && !has_passed;
        !self.is_essential() && (is_new || self.is_suspended())
    }

    /// Whether the layer is waiting, and has not been in a change that the app refused.
    pub(super) fn is_new_change(&self) -> bool {
        self.is_waiting() && self.rejections == 0
    }

    /// Whether the app has the layer, and the set that has passed lacks it only for want of a try.
    pub(super) fn is_suspended(&self) -> bool {
        self.suspension.is_some() || self.is_expendable && self.has_lost_its_text() && self.refusal.is_none()
    }

    pub(super) fn is_due_again(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.is_due)
    }

    /// The newest version that is worth a try.
    pub(super) fn candidate(&self) -> Option<&Arc<Version>> {
        self.latest
            .as_ref()
            .filter(|_| self.refusal.is_none() || self.is_due_again())
            .filter(|_| self.suspension != Some(Suspension::TryPassed))
            .or(self.passed.as_ref())
    }

    /// The layer's version while other layers are tried.
    pub(super) fn in_force(&self) -> Option<&Arc<Version>> {
        if self.is_essential() {
            self.latest.as_ref()
        } else {
            self.passed.as_ref().filter(|_| !self.is_suspended())
        }
    }

    /// Takes in a set that has passed, with this `version` of the layer or with none.
    pub(super) fn pass(&mut self, version: Option<&Arc<Version>>) {
        let is_left_out = version.is_none() && self.passed.is_some();
        self.suspension = is_left_out.then(|| self.suspension.unwrap_or(Suspension::TryLatest));
        if let Some(version) = version {
            self.refusal.take_if(|refusal| refusal.digest == Some(version.digest));
            self.passed = Some(Arc::clone(version));
        }
    }

    /// Takes in that `version` is at fault. Returns the refusal, if that version is the latest.
    pub(super) fn fail(&mut self, version: &Version, cause: Problem) -> Option<&mut Refusal> {
        self.passed.take_if(|passed| passed.is_same(version));
        self.suspension = self.suspension.and(self.passed.as_ref()).map(|_| Suspension::TryPassed);
        let latest = self.latest.as_ref().filter(|latest| latest.is_same(version))?;
        let fault = Fault::of(&latest.layer.object, latest.layer.weight, cause);
        Some(self.refusal.insert(Refusal::new(fault, Some(version.digest))))
    }

    /// Returns to the version that the app last accepted.
    pub(super) fn go_back(&mut self) {
        let accepted = self.accepted.as_ref().and_then(|accepted| accepted.version.as_ref());
        let same =
            self.latest.as_ref().filter(|latest| accepted.is_some_and(|accepted| accepted.is_same(latest)));
        (self.passed, self.suspension) =
            (same.or(accepted).filter(|_| self.role != Role::Deleted).cloned(), None);
    }

    /// The namespace that the layer is a replica from. `None` is the pod's namespace.
    pub(super) fn source_namespace(&self) -> Option<&str> {
        let source =
            self.latest.as_ref().or(self.passed.as_ref())?.layer.object.annotation(annotation::SOURCE)?;
        source.split_once('/').map(|(namespace, _)| namespace)
    }
}
