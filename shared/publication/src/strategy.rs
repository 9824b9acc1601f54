//! The `laminate.dev/rollout` annotations: in which waves a change goes out, and what stops it.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use laminate_model::kubernetes::Selector;
use laminate_model::{Labels, annotation, text};
use serde::{Deserialize, Serialize};

const MAX_WAVES: usize = 100;

/// A record keeps it as it was written, since its rollout goes on while the source cannot be read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct RolloutStrategy {
    waves: Vec<Amount>,
    pub(super) first: Option<Selector>,
    pub bake: Duration,
    tolerate: Amount,
    pub(super) deadline: Duration,
    pub(super) unready: Duration,
    /// Whether a failure pauses it, in place of taking the version back.
    pub(super) pauses: bool,
    written: Written,
}

type Written = BTreeMap<String, String>;

/// Of namespaces.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Amount {
    Count(usize),
    /// In hundredths of a percent.
    Share(usize),
}

impl RolloutStrategy {
    /// `None` if there is none among `annotations`. An error names the annotation.
    pub(super) fn read(annotations: &Written) -> Result<Option<Self>, (&'static str, String)> {
        fn field<T>(
            all: &Written,
            name: &'static str,
            default: &str,
            parse: fn(&str) -> Result<T, String>,
        ) -> Result<T, (&'static str, String)> {
            parse(all.get(name).map_or(default, String::as_str)).map_err(|message| (name, message))
        }
        let given = |name: &&str| Some(((*name).to_owned(), annotations.get(*name)?.clone()));
        let written: Written = annotation::OF_ROLLOUT.iter().filter_map(given).collect();
        match written.keys().next() {
            None => return Ok(None),
            Some(other) if !written.contains_key(annotation::ROLLOUT) => {
                return Err((
                    annotation::ROLLOUT,
                    format!(
                        "it is missing, and without it {other} would not keep a change from going everywhere"
                    ),
                ));
            }
            Some(_) => {}
        }
        let first = written
            .contains_key(annotation::ROLLOUT_FIRST)
            .then(|| field(&written, annotation::ROLLOUT_FIRST, "", str::parse));
        Ok(Some(Self {
            waves: field(&written, annotation::ROLLOUT, "", waves)?,
            first: first.transpose()?.filter(|first: &Selector| !first.is_empty()),
            bake: field(&written, annotation::ROLLOUT_BAKE, "1m", text::duration)?,
            tolerate: field(&written, annotation::ROLLOUT_TOLERATE, "0", str::parse)?,
            deadline: field(&written, annotation::ROLLOUT_DEADLINE, "10m", positive)?,
            unready: field(&written, annotation::ROLLOUT_UNREADY, "30s", positive)?,
            pauses: field(&written, annotation::ROLLOUT_ON_FAILURE, "revert", pauses)?,
            written,
        }))
    }

    /// How many of `total` namespaces have the change after each wave. A share is rounded up, and no wave is empty.
    pub fn waves_of(&self, total: usize) -> Vec<usize> {
        let size = |wave: &Amount| match *wave {
            Amount::Count(count) => count.min(total),
            Amount::Share(share) => (total * share).div_ceil(10_000),
        };
        let mut sizes = vec![0];
        for size in self.waves.iter().map(size).chain([total]) {
            sizes.extend((Some(&size) > sizes.last()).then_some(size));
        }
        sizes.split_off(1)
    }

    /// How many of `total` namespaces may fail. A share is rounded down.
    pub(super) fn tolerance(&self, total: usize) -> usize {
        match self.tolerate {
            Amount::Count(count) => count,
            Amount::Share(share) => total * share / 10_000,
        }
    }

    /// Each namespace comes with its labels, and with whether pods there take the layer: a wave with none proves nothing.
    pub fn order<'a>(&self, namespaces: impl Iterator<Item = (&'a String, &'a Labels, bool)>) -> Vec<String> {
        let is_first = |labels: &Labels| self.first.as_ref().is_some_and(|first| first.matches(labels));
        let mut ranked: Vec<(bool, bool, &String)> =
            namespaces.map(|(name, labels, has_pods)| (!has_pods, !is_first(labels), name)).collect();
        ranked.sort();
        ranked.into_iter().map(|(.., name)| name.clone()).collect()
    }
}

impl TryFrom<Written> for RolloutStrategy {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        Self::read(&written).map_err(|(_, message)| message)?.ok_or_else(|| "it has no waves".to_owned())
    }
}

impl From<RolloutStrategy> for Written {
    fn from(strategy: RolloutStrategy) -> Self {
        strategy.written
    }
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let amount = match text.trim().strip_suffix('%') {
            Some(percent) => {
                let percent =
                    percent.trim().parse::<f64>().ok().filter(|percent| (0.0..=100.0).contains(percent));
                percent.map(|percent| Self::Share((percent * 100.0).round() as usize))
            }
            None => text.trim().parse().ok().map(Self::Count),
        };
        amount
            .ok_or_else(|| format!("{text:?} is neither a number of namespaces nor a share from 0% to 100%"))
    }
}

fn waves(text: &str) -> Result<Vec<Amount>, String> {
    let waves: Vec<Amount> =
        text::list(text).take(MAX_WAVES + 1).map(str::parse).collect::<Result<_, _>>()?;
    let (mut count, mut share) = (0, 0);
    let grows = |wave: &Amount| match *wave {
        Amount::Count(next) => std::mem::replace(&mut count, next) < next,
        Amount::Share(next) => std::mem::replace(&mut share, next) < next,
    };
    if waves.is_empty() || waves.len() > MAX_WAVES {
        Err(format!("it must list from 1 to {MAX_WAVES} waves, as in \"1, 10%, 50%\""))
    } else if !waves.iter().all(grows) {
        Err("each wave counts the earlier ones too, so it must be above zero and larger than they are"
            .to_owned())
    } else {
        Ok(waves)
    }
}

fn positive(text: &str) -> Result<Duration, String> {
    Some(text::duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "it must be more than 0".to_owned())
}

fn pauses(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "revert" => Ok(false),
        "pause" => Ok(true),
        _ => Err(format!("{text:?} is neither \"revert\" nor \"pause\"")),
    }
}
