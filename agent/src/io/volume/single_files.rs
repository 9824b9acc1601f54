//! Which of the files that an app mounts one by one have changed under it.
//!
//! Such a mount keeps the file that it was made of. An unchanged file keeps its time through every generation, and a mark
//! on the volume has the time of the first. So both outlast the agent's container.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use jiff::Timestamp;

use super::Volume;

const FIRST: &str = "..first";
/// A container's start is known to the second, and kubelet makes its mounts a moment before.
const MARGIN: Duration = Duration::from_secs(2);

impl Volume {
    /// Those of `files` that are not as they first were, each with the time after which a container gets it as it is.
    ///
    /// Ask before the agent is known to be ready: the first call that finds them all sets the mark.
    pub fn changed_since_first(&self, files: &[String]) -> BTreeMap<String, String> {
        let modified = |path: &str| self.root.join(path).metadata().and_then(|found| found.modified()).ok();
        let Some(first) = files.first().and_then(|_| modified(FIRST)) else {
            if !files.is_empty() && files.iter().all(|file| modified(file).is_some()) {
                let _ = fs::write(self.root.join(FIRST), "");
            }
            return BTreeMap::new();
        };
        let changed = |file: &String| {
            let time = Timestamp::try_from(modified(file).filter(|time| *time > first)? + MARGIN).ok()?;
            Some((file.clone(), format!("{time:.0}")))
        };
        files.iter().filter_map(changed).collect()
    }
}
