//! Reads the `--rules` file, and follows it.

use std::path::{Path, PathBuf};

use laminate_model::{Problem, Reason, limit};
use laminate_publication::Rules;

use crate::io::files::{Follower, read_capped};

#[derive(Debug)]
pub(super) struct RulesFile(Option<(PathBuf, Follower)>);

impl RulesFile {
    pub fn open(path: Option<PathBuf>) -> anyhow::Result<(Self, Rules)> {
        let file = Self(path.map(|path| (path.clone(), Follower::new(vec![path]))));
        let rules = file.0.as_ref().map(|(path, _)| read(path)).transpose().map_err(anyhow::Error::msg)?;
        Ok((file, rules.unwrap_or_default()))
    }

    /// Waits until the file may have changed, and reads it. Safe to cancel.
    pub async fn changed(&mut self) -> Result<Rules, Problem> {
        let Some((path, follower)) = &mut self.0 else { return std::future::pending().await };
        follower.changed().await;
        let remedy = "correct it; until then the last good rules stay in force";
        read(path).map_err(|message| Problem::error(Reason::BadRules, message, remedy))
    }
}

fn read(path: &Path) -> Result<Rules, String> {
    let bytes =
        read_capped(path, limit::FILE_BYTES).map_err(|error| format!("cannot read the rules: {error}"))?;
    let rules = match std::str::from_utf8(&bytes) {
        Ok(text) if !text.contains('\0') => text.parse::<Rules>().map_err(|error| error.to_string()),
        _ => Err("it is not UTF-8 text".to_owned()),
    };
    rules.map_err(|message| format!("the rules in {}: {message}", path.display()))
}
