//! Many namespaces. These run on the second cluster, where nobody has to wait for their deletion.

use laminate_model::{Phase, Reason};
use laminate_tests::*;

use crate::site::*;

fn make_targets(site: &Site, count: usize) {
    let (cluster, names) =
        (site.source.cluster(), Vec::from_iter((0..count).map(|n| site.name(&format!("{n:04}")))));
    std::thread::scope(|scope| {
        for names in names.chunks(count / 4) {
            let namespace =
                |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            scope.spawn(move || names.iter().for_each(|name| drop(cluster.create(namespace(name)))));
        }
    });
}

#[test]
fn a_terminating_namespace_and_a_full_one_hold_up_no_other() {
    cluster!();
    let cluster = second_cluster();
    let site = Site::new(&cluster);
    make_targets(&site, 98);
    let (dying, full) = (site.target("0-dying"), site.target("0-full"));
    dying.patch("Namespace", dying.name(), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    dying.delete("Namespace", dying.name());
    full.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"secrets": "0"}}}));
    eventually("the quota to count", || {
        full.try_create(secret(&unique_name("probe"))).text().contains("exceeded quota")
    });

    let (publisher, start) = (site.start(&[]), std::time::Instant::now());
    site.source.create(site.secret("x", "1"));
    let status = publisher.publication("x", |own| own.ready == 98 && own.phase == Phase::Error);
    assert_eq!((status.targets, status.failed, status.failing[0].namespace.as_str()), (99, 1, full.name()));
    assert_eq!(status.failing[0].problem.reason, Reason::WriteFailed);
    assert!(site.event("x", "WriteFailed").contains("quota"));

    // With all the jitter, the waits before the fourth attempt add up to this.
    eventually("retries", || site.account.audit().namespace(full.name()).count() >= 4);
    assert!(start.elapsed().as_millis() >= 250 + 500 + 1_000);
    assert_eq!(site.account.audit().namespace(dying.name()).count(), 0);
    full.delete("ResourceQuota", "q");
    publisher.ready("x", 99);
}

#[test]
fn in_the_middle_of_a_wide_update_newcomers_go_first_and_stale_writes_are_dropped() {
    const WIDE: usize = 1_000;
    cluster!();
    let cluster = second_cluster();
    let (site, proxy) = (Site::new(&cluster), Proxy::start(&cluster));
    make_targets(&site, WIDE);
    site.source.create(site.config_map("wide", "first"));
    let publisher = site.start_through(&proxy, &[]);
    publisher.ready("wide", WIDE);

    let updates = |text: &str| {
        proxy.count(|own| own.method == "PUT" && own.text().contains(&format!("\"k\":\"{text}\"")))
    };
    // At this pace the backlog would outlast the test's patience.
    proxy.inject(Fault::Delay(A_WHILE * 3), |own| own.method == "PUT" && own.path().ends_with("/wide"));
    site.source.put(site.config_map("wide", "stale"));
    eventually("the update to begin", || updates("stale") > 0);
    site.source.put(site.config_map("wide", "last"));
    let newcomer = site.target("new");
    site.source.create(site.config_map("small", "1").publish(&site.name("0999")));
    arrives(&newcomer, "ConfigMap", "wide", "last");
    arrives(&cluster.within(&site.name("0999")), "ConfigMap", "small", "1");
    let stale = updates("stale");
    assert!(stale + updates("last") < WIDE / 2);

    proxy.heal();
    publisher.ready("wide", WIDE + 1);
    assert_eq!(updates("stale"), stale);
    assert!((WIDE..=WIDE + 1).contains(&updates("last")), "each replica is written once");
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn the_memory_that_a_large_update_took_is_given_back() {
    cluster!();
    let cluster = second_cluster();
    let site = Site::new(&cluster);
    make_targets(&site, 20);
    let publisher = site.start(&[]).leading();
    let before = publisher.memory_kib("RssAnon");
    site.source.create(site.secret("large", &"x".repeat(1_000_000)));
    publisher.ready("large", 20);
    // Sixteen writes at once take about 60 MB, and the source 1.
    eventually("the memory to be given back", || publisher.memory_kib("RssAnon") < before + 16_000);
}
