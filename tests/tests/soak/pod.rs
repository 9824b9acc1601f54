//! An agent with its volume and its app, and the checks on what that app reads.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use laminate_tests::*;

use crate::content::{self, FILES, STACK};
use crate::journal::{Check, Journal};
use crate::member::Member;
use crate::mounts::Volume;
use crate::usage::Usage;

/// A file that the app keeps among the agent's.
const APPS_OWN: &str = "app.pid";

/// The mode and text of each file, by name.
pub type Files = BTreeMap<String, (u32, String)>;

pub struct Pod {
    pub agent: Member,
    pub team: usize,
    pub volume: Volume,
    pub app: App,
    pub out: PathBuf,
    /// What the app read when it was last told to.
    loaded: Arc<Mutex<Files>>,
}

impl Pod {
    pub fn start(number: usize, teams: &[Namespace], folder: &Path, common: &[String]) -> Self {
        let (name, team) = (format!("agent-{number}"), number % teams.len());
        let volume = Volume::mount(folder.join(&name));
        let out = volume.path().join("out");
        fs::create_dir(&out).and_then(|()| fs::write(out.join(APPS_OWN), "1")).unwrap();

        let (app, loaded) = (App::start(), Arc::<Mutex<Files>>::default());
        let (from, into) = (out.clone(), loaded.clone());
        app.on_request(move |_| load(&from, &into));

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
        Self { agent, team, volume, app, out, loaded }
    }

    /// The app starts, as it would once the agent is ready.
    pub fn start_app(&self) {
        eventually(&format!("the first files of {}", self.agent.name), || self.out.join("..data").exists());
        load(&self.out, &self.loaded);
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

    /// The check that does not hold yet, if any, with the files that differ.
    pub fn lags(&self, checks: &[Check], rendered: &Files) -> Option<(Check, Vec<String>)> {
        let views =
            [(Check::EqualsRender, files(&self.out)), (Check::AppTold, self.loaded.lock().unwrap().clone())];
        let (check, found) =
            views.into_iter().find(|(check, found)| checks.contains(check) && found != rendered)?;
        let names = found.keys().chain(rendered.keys().filter(|name| !found.contains_key(*name)));
        Some((check, names.filter(|name| found.get(*name) != rendered.get(*name)).cloned().collect()))
    }
}

/// Reads under the lock, so that the latest read is the one that stays.
fn load(out: &Path, loaded: &Mutex<Files>) {
    let mut loaded = loaded.lock().unwrap();
    *loaded = files(out);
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
pub fn check_reads(name: &str, out: &Path, journal: &Journal) {
    for file in FILES {
        let text = match fs::read_to_string(out.join(file)) {
            Ok(text) if content::is_whole(file, &text) => text,
            other => {
                let size = other.as_ref().map_or(0, String::len);
                journal.fail(Check::WholeFiles, name, format_args!("{file} has {size} bytes: {other:?}"));
                continue;
            }
        };
        match (file, content::author(&text)) {
            ("app.yaml", Some("policy")) => {}
            ("app.yaml", Some("editor")) => journal.count("reads of an edited replica's value", 1),
            ("app.yaml", _) => journal.fail(Check::PolicyHolds, name, format_args!("{file} is {text:?}")),
            _ => {}
        }
    }
    journal.count("reads", FILES.len());
}
