//! One installation of the publisher with one source, and the bare writers that it is compared with.

use std::thread::sleep;
use std::time::{Duration, Instant};

use laminate_tests::http::Client;
use laminate_tests::*;

use crate::stage::{Stage, Write, in_parallel};
use crate::subject::{LAYER_BYTES, STACK, yaml};

/// The name of the source and its replicas, and of the file in them.
pub const PUBLISHED: &str = "published.yaml";
/// The same for what the bare writers write.
pub const BARE: &str = "bare.yaml";

/// Namespaces that one glob covers.
pub struct Targets {
    prefix: String,
    pub names: Vec<String>,
}

impl Targets {
    pub fn new() -> Self {
        Self { prefix: unique_name("target"), names: Vec::new() }
    }

    pub fn glob(&self) -> String {
        format!("{}-*", self.prefix)
    }

    /// Gives each new namespace the object that the bare writers update.
    pub fn grow_to(&mut self, stage: &Stage, count: usize) {
        let new: Vec<_> =
            (self.names.len()..count).map(|number| format!("{}-{number}", self.prefix)).collect();
        stage.make_namespaces(&new);
        in_parallel(&new, |name| {
            Write::create(&stage.cluster.within(name), bare("first")).send(stage.cluster)
        });
        self.names.extend(new);
    }

    pub fn bare_writes(&self, stage: &Stage, mark: &str) -> Vec<Write> {
        let object = bare(mark);
        self.names.iter().map(|name| Write::update(&stage.cluster.within(name), object.clone())).collect()
    }
}

fn content(name: &str, mark: &str, bytes: usize) -> Object {
    layer(name, STACK).weight(1).file(name, yaml("layer", mark, bytes))
}

/// With as many labels and annotations as a replica, since the API server's work grows with the fields.
fn bare(mark: &str) -> Object {
    let object = content(BARE, mark, LAYER_BYTES).label("example.com/publisher", "bench");
    object.annotation("example.com/source", BARE).annotation("example.com/source-version", mark)
}

pub struct Site {
    pub instance: String,
    /// The bare writers use it too, so that they are authenticated, authorised and audited alike.
    pub account: Account,
    pub source: &'static Namespace,
    to: String,
}

impl Site {
    pub fn new(stage: &Stage, targets: &Targets) -> Self {
        let source = stage.namespace("source");
        let account = source.account("publisher");
        account.grant(&[rule("get,create,update", "leases.coordination.k8s.io"), rule("create", "events")]);
        account.grant_cluster_wide(&[
            rule("list,watch", "namespaces"),
            rule("get,list,watch,create,update,delete", "configmaps,secrets"),
        ]);
        let site = Self { instance: unique_name("bench"), account, source, to: targets.glob() };
        source.create(site.version("first", LAYER_BYTES));
        site
    }

    pub fn version(&self, mark: &str, bytes: usize) -> Object {
        content(PUBLISHED, mark, bytes).publish(&self.to)
    }

    pub fn edit(&self, mark: &str) -> Write {
        self.edit_of_size(mark, LAYER_BYTES)
    }

    pub fn edit_of_size(&self, mark: &str, bytes: usize) -> Write {
        Write::update(self.source, self.version(mark, bytes))
    }

    pub fn start(&self) -> Publisher {
        self.start_with(&[])
    }

    pub fn start_with(&self, flags: &[&str]) -> Publisher {
        let mut command = self.account.laminate();
        command.args(["publisher", "--listen", "127.0.0.1:0", "--instance", &self.instance]);
        let process = command.args(["--source-namespace", self.source.name()]).args(flags).start();
        Publisher { pages: Client::plain(process.address()), process }
    }

    pub fn replicas(&self, stage: &Stage) -> Vec<Value> {
        stage.cluster.select("ConfigMap", &format!("laminate.dev/publisher={}", self.instance))
    }
}

pub struct Publisher {
    pub process: Process,
    pages: Client,
}

impl Publisher {
    /// Waits until it leads and that many replicas are current.
    pub fn until_current(&self, replicas: usize) {
        eventually_within(DEADLINE * 4, "every replica to be current", || {
            let status = self.pages.get("/status").expect("the publisher's status").json();
            status["leader"] == true && status["publications"][0]["ready"] == replicas
        });
    }

    /// How many updates the API server has confirmed to it.
    pub fn updates(&self) -> usize {
        const SERIES: &str = r#"laminate_publisher_writes_total{verb="update",result="ok"} "#;
        let page = self.pages.get("/metrics").expect("the publisher's metrics").text();
        page.lines().find_map(|line| line.strip_prefix(SERIES)?.parse().ok()).expect("a count of updates")
    }

    /// Makes an edit, and times it until that many replicas are updated.
    ///
    /// Watching the replicas would add to the API server's work. So this reads the publisher's counter: seldom at
    /// first, and every millisecond at the end.
    pub fn time_update(&self, replicas: usize, edit: impl FnOnce()) -> Duration {
        let (before, began) = (self.updates(), Instant::now());
        edit();
        loop {
            let (done, elapsed) = (self.updates() - before, began.elapsed());
            if done >= replicas {
                return elapsed;
            }
            let left = elapsed.mul_f64((replicas - done) as f64 / done.max(1) as f64);
            sleep((left / 3).min(elapsed / 2).max(Duration::from_millis(1)));
        }
    }
}
