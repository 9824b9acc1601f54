//! Keeps the output folder equal to one generation: takes it over, replaces it, repairs it and tidies it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use laminate_shared::model::backoff::Backoff;
use laminate_shared::model::problem::{Problem, Reason};
use laminate_shared::render::generation::Generation;
use laminate_shared::sidecar::spec::AgentSpec;

use super::process;
use crate::io::volume::Volume;

/// How long a replaced generation stays, for a reader that had already followed `..data` into it.
const LINGER: Duration = Duration::from_secs(1);
/// The bytes of a generation that fits in memory once more than was counted.
const SMALL: usize = 1 << 20;

#[derive(Debug)]
pub struct Output<'a> {
    spec: &'a AgentSpec,
    /// Why other users cannot use the folder.
    shut_out: Option<Problem>,
    volume: Option<Volume>,
    current: Option<Generation>,
    /// Whether `current` came from a merge. What was merely found on disk is no ground for a repair.
    merged: bool,
    damaged: bool,
    failure: Option<(Problem, Instant)>,
    backoff: Backoff,
    sweep_at: Option<Instant>,
}

/// What became of a generation that was put to the output.
#[derive(Debug)]
pub enum Put {
    Unchanged,
    Written { replaced: Option<Generation> },
    Failed,
}

impl<'a> Output<'a> {
    /// If the folder cannot be opened, each write tries again and reports why.
    pub fn open(spec: &'a AgentSpec) -> Self {
        let mut output = Self {
            spec,
            shut_out: None,
            volume: None,
            current: None,
            merged: false,
            damaged: false,
            failure: None,
            backoff: Backoff::new(Duration::from_millis(250), Duration::from_secs(5)),
            sweep_at: None,
        };
        output.volume = output.take_over().ok();
        output
    }

    fn take_over(&mut self) -> io::Result<Volume> {
        let out = &self.spec.out;
        let volume =
            if self.spec.mount_path.is_some() { Volume::open_shared(out) } else { Volume::open(out) }?;
        self.current = volume.read(volume.number());
        self.shut_out =
            process::folder(out).and_then(|folder| process::writer().shuts_out_of(folder, self.apps_path()));
        Ok(volume)
    }

    fn apps_path(&self) -> &'a Path {
        self.spec.mount_path.as_ref().unwrap_or(&self.spec.out)
    }

    pub fn warning(&self) -> Option<Problem> {
        self.shut_out.clone()
    }

    pub fn current(&self) -> Option<&Generation> {
        self.current.as_ref()
    }

    /// The files that an earlier run left, until a merge confirms or replaces them.
    pub fn inherited(&self) -> Option<&Generation> {
        self.current.as_ref().filter(|_| !self.merged)
    }

    pub fn earlier(&self, number: u64) -> Option<Generation> {
        self.volume.as_ref()?.read(number)
    }

    pub fn number(&self) -> u64 {
        self.volume.as_ref().map_or(0, Volume::number)
    }

    pub fn is_ready(&self) -> bool {
        self.current.is_some() && !self.damaged
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.volume.iter().zip(&self.current).flat_map(|(volume, current)| volume.paths(current)).collect()
    }

    pub fn problem(&self) -> Option<Problem> {
        self.failure.as_ref().map(|(problem, _)| problem.clone())
    }

    pub fn put(&mut self, new: Generation, now: Instant) -> Put {
        let written = match self.write(&new) {
            Ok(written) => written,
            Err(error) => {
                self.fail("write the files", &error, now);
                return Put::Failed;
            }
        };
        if written || !self.damaged {
            self.failure = None;
            self.backoff.reset();
        }
        if written || !self.merged {
            self.sweep_at = Some(now + LINGER);
        }
        self.merged = true;
        let replaced = self.current.replace(new);
        if written { Put::Written { replaced } } else { Put::Unchanged }
    }

    /// Says whether there was anything to write.
    fn write(&mut self, new: &Generation) -> io::Result<bool> {
        let volume = match &mut self.volume {
            Some(volume) => volume,
            None => {
                let volume = self.take_over()?;
                self.volume.insert(volume)
            }
        };
        if self.current.as_ref().is_some_and(|current| current.same_files(new)) {
            return Ok(false);
        }
        // At most one replaced generation stays. The older one goes after the switch, which it would delay,
        // unless there may be no memory for three.
        if self.sweep_at.is_some() && new.bytes() > SMALL {
            volume.sweep();
        }
        volume.write(new, self.current.as_ref())?;
        volume.sweep_older();
        Ok(true)
    }

    /// Undoes what someone else did to the files, and says whether it had to.
    pub fn repair(&mut self, now: Instant) -> bool {
        let (Some(volume), Some(current), true) = (&mut self.volume, &self.current, self.merged) else {
            return false;
        };
        let was_damaged = std::mem::replace(&mut self.damaged, !volume.holds(current));
        // A failed repair stirs the files itself, so the next one waits for its turn.
        if self.damaged && was_damaged && self.failure.as_ref().is_some_and(|(_, retry)| now < *retry) {
            return false;
        }
        let outcome = if self.damaged { volume.restore(current) } else { Ok(()) };
        if let Err(error) = outcome {
            self.fail("restore the files that someone else changed", &error, now);
            return false;
        }
        // The failure may be that of a newer generation's write, so it is retried and not dropped.
        if let Some((_, retry)) = self.failure.as_mut().filter(|_| was_damaged) {
            *retry = now;
        }
        if self.damaged {
            self.sweep_at.get_or_insert(now + LINGER);
        }
        std::mem::take(&mut self.damaged)
    }

    /// Whether it is time to try again what has failed.
    pub fn is_retry_due(&self, now: Instant) -> bool {
        self.failure.as_ref().is_some_and(|(_, retry)| *retry <= now)
    }

    /// Forgets a failure whose retry came, and found nothing to write.
    pub fn forget_failure(&mut self, now: Instant) {
        self.failure.take_if(|(_, retry)| *retry <= now);
    }

    pub fn sweep(&mut self, now: Instant) {
        if self.sweep_at.take_if(|at| *at <= now).is_some() {
            self.volume.iter().for_each(Volume::sweep);
        }
    }

    /// Sweeps now, since there will be no later.
    pub fn finish(&mut self) {
        self.sweep_at.into_iter().for_each(|at| self.sweep(at));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.failure.iter().map(|(_, retry)| *retry).chain(self.sweep_at).min()
    }

    fn fail(&mut self, task: &str, error: &io::Error, now: Instant) {
        let remedy = match error.kind() {
            io::ErrorKind::StorageFull => "make room on the volume, or raise its sizeLimit; this is retried",
            io::ErrorKind::AlreadyExists | io::ErrorKind::IsADirectory => "move it away; this is retried",
            _ => "give the agent a folder of its own that it may write to; this is retried",
        };
        let error = error.to_string().replacen(
            &*self.spec.out.to_string_lossy(),
            &self.apps_path().to_string_lossy(),
            1,
        );
        let problem = Problem::error(Reason::WriteFailed, format!("cannot {task}: {error}"), remedy);
        self.failure = Some((problem, now + self.backoff.next(fastrand::u8(..))));
    }
}
