//! An agent with its volume and its app, and the checks on what that app reads.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use laminate_tests::*;

use crate::content::{self, FILES, REJECTED, STACK};
use crate::journal::{Check, Journal};
use crate::member::Member;
use crate::mounts::Volume;
use crate::safeguards::{Checker, Safeguards};
use crate::usage::Usage;

/// A file that the app keeps among the agent's.
const APPS_OWN: &str = "app.pid";

/// The mode and text of each file, by name.
pub type Files = BTreeMap<String, (u32, String)>;

pub struct Pod {
    pub agent: Member,
    pub team: usize,
    pub safeguards: Safeguards,
    pub checker: Checker,
    pub volume: Volume,
    pub app: App,
    pub out: PathBuf,
    /// What the app read when it last accepted a reload.
    loaded: Arc<Mutex<Files>>,
}

impl Pod {
    pub fn start(number: usize, teams: &[Namespace], folder: &Path, common: &[String]) -> Self {
        let (name, team) = (format!("agent-{number}"), number % teams.len());
        let safeguards = Safeguards::of_agent(number);
        let checker = Checker::new(folder.join(format!("{name}-kill-checker")));
        // A candidate and the accepted files each take the room of a generation.
        let volume =
            Volume::mount(folder.join(&name), if safeguards == Safeguards::NONE { 256 } else { 512 });
        let out = volume.path().join("out");
        fs::create_dir(&out).and_then(|()| fs::write(out.join(APPS_OWN), "1")).unwrap();

        let (app, loaded) = (App::start(), Arc::<Mutex<Files>>::default());
        let (from, into) = (out.clone(), loaded.clone());
        app.answer_by(move || if load(&from, &into, safeguards) { 200 } else { 500 });

        // Both ways to insist on the policy, and both formats of the most talkative log.
        let policy = ["--require=Secret/policy", "--secrets=policy,credentials"][number / teams.len() % 2];
        let mut args = vec![
            "agent".to_owned(),
            format!("--stack={STACK}"),
            format!("--out={}", out.display()),
            format!("--state-dir={}/state", volume.path().display()),
            format!("--reload-url={}", app.url("/reload")),
            "--require=ConfigMap/base".to_owned(),
            policy.to_owned(),
            // Its Events are about this pod, which need not exist.
            format!("--pod-name={name}"),
            format!("--pod-uid={name}"),
            format!("--log-format={}", ["text", "json"][number % 2]),
        ];
        args.extend(safeguards.flags(&checker, volume.path()));
        args.extend_from_slice(common);
        let grant = |account: &Account| {
            account.grant(&[rule("list,watch", "configmaps,secrets"), rule("create", "events")])
        };
        let agent = Member::start(
            name,
            &teams[team],
            grant,
            &args,
            number.is_multiple_of(7).then_some(Usage::OF_AGENT),
        );
        Self { agent, team, safeguards, checker, volume, app, out, loaded }
    }

    /// The app starts, as it would once the agent is ready.
    pub fn start_app(&self) {
        eventually(&format!("the first files of {}", self.agent.name), || self.out.join("..data").exists());
        load(&self.out, &self.loaded, self.safeguards);
    }

    /// Leaves the file whole, so that only the comparison with `render` can tell.
    pub fn tamper(&self) {
        fs::set_permissions(self.out.join(FILES[0]), fs::Permissions::from_mode(0o666)).unwrap();
    }

    pub fn check_own_file(&self, journal: &Journal) {
        if !fs::read(self.out.join(APPS_OWN)).is_ok_and(|bytes| bytes == b"1") {
            journal.fail(Check::ForeignUntouched, &self.agent.name, "the app's own file was changed");
        }
    }

    /// What `check` compares with `render`, if it applies to this pod.
    pub fn view(&self, check: Check) -> Option<Files> {
        match check {
            Check::EqualsRender => Some(files(&self.out)),
            Check::AppTold => Some(self.loaded.lock().unwrap().clone()),
            Check::RolledBack => self.safeguards.rollback.then(|| files(&self.out)),
            Check::OthersArrive => self.safeguards.isolate.then(|| self.loaded.lock().unwrap().clone()),
            other => unreachable!("{other:?} compares nothing with render"),
        }
    }
}

/// Returns whether the app accepts the files. Reads under the lock, so that the latest read is the one that stays.
fn load(out: &Path, loaded: &Mutex<Files>, safeguards: Safeguards) -> bool {
    let mut loaded = loaded.lock().unwrap();
    let found = files(out);
    let accepts = !safeguards.rollback || found.values().all(|(_, text)| !text.contains(REJECTED));
    if accepts {
        *loaded = found;
    }
    accepts
}

/// The names of the files that differ.
pub fn differences(found: &Files, wanted: &Files) -> Vec<String> {
    let names = found.keys().chain(wanted.keys().filter(|name| !found.contains_key(*name)));
    names.filter(|name| found.get(*name) != wanted.get(*name)).cloned().collect()
}

/// What an app finds in the folder. A link that leads nowhere has mode 0 and no text.
pub fn files(out: &Path) -> Files {
    let read = |name: String| {
        let mode = fs::metadata(out.join(&name)).map_or(0, |metadata| metadata.mode() & 0o777);
        let text = fs::read_to_string(out.join(&name)).unwrap_or_default();
        (name, (mode, text))
    };
    let names = fs::read_dir(out).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| !name.starts_with("..") && name != APPS_OWN).map(read).collect()
}

/// Reads each lasting file once, as an app may at any moment.
pub fn check_reads(name: &str, out: &Path, safeguards: Safeguards, journal: &Journal) {
    for file in FILES {
        let text = match fs::read_to_string(out.join(file)) {
            Ok(text) if content::is_whole(file, &text, safeguards.isolate) => text,
            other => {
                let size = other.as_ref().map_or(0, String::len);
                journal.fail(Check::WholeFiles, name, format_args!("{file} has {size} bytes: {other:?}"));
                continue;
            }
        };
        if text.contains(REJECTED) {
            match safeguards.check {
                true => journal.fail(Check::NeverRejected, name, format_args!("{file} is {text:?}")),
                false => journal.count("reads of rejected content, where there is no checker", 1),
            }
        }
        match (file, content::author(&text)) {
            ("app.yaml", Some("policy")) => {}
            ("app.yaml", Some("editor")) => journal.count("reads of an edited replica's value", 1),
            ("app.yaml", _) => journal.fail(Check::PolicyHolds, name, format_args!("{file} is {text:?}")),
            ("features.json", _) if !content::has_quota(&text) => {
                journal.fail(Check::PolicyKept, name, format_args!("{file} is {text:?}"))
            }
            _ => {}
        }
    }
    journal.count("reads", FILES.len());
}
