//! A source in another cluster, with two real API servers.

use laminate_model::{Phase, Reason};
use laminate_tests::*;

use crate::site::*;

#[test]
fn a_bundle_from_a_guest_cluster_follows_its_source_outlasts_an_outage_and_goes_with_source_or_owner() {
    let (site, guest) = (Site::new(cluster!()), second_cluster());
    let (target, theirs, proxy) = (site.target("a"), guest.namespace(), Proxy::start(&guest));
    let reader = theirs.account("reader");
    reader.grant(&[rule("list,watch", "configmaps")]);
    let put = |text| theirs.put(config_map("ca").file("ca-bundle.crt", text).file("other", "1"));
    let holds = |text: &str| {
        let wanted = Some(json!({"service-ca.crt": text}));
        eventually_eq("the bundle", wanted, || Some(target.get("ConfigMap", "service-ca")?["data"].take()));
    };
    put("1");
    target.create(config_map("control-plane"));
    let rules = site.rules(json!({"version": 1, "publications": [{
        "source": {"kind": "ConfigMap", "namespace": theirs.name(), "name": "ca", "kubeconfig": reader.kubeconfig_through(&proxy)},
        "to": target.name(),
        "as": "service-ca",
        "keys": "ca-bundle.crt=service-ca.crt",
        "owner": {"apiVersion": "v1", "kind": "ConfigMap", "name": "control-plane"},
    }]}));
    let publisher = site.start(&[&rules]);
    holds("1");
    put("2");
    holds("2");

    let replica = target.get("ConfigMap", "service-ca").unwrap();
    proxy.refuse();
    publisher.phase("ca", Phase::Stale);
    assert_eq!(publisher.terminate(), Some(0));
    let publisher = site.start(&[&rules]);
    assert_eq!(publisher.phase("ca", Phase::Stale).problems[0].reason, Reason::Unreadable);
    publisher.wait_until_ready();
    stays(&target, &replica);
    put("3");
    proxy.heal();
    holds("3");

    theirs.delete("ConfigMap", "ca");
    goes(&target, "ConfigMap", "service-ca");
    put("4");
    holds("4");
    target.delete("ConfigMap", "control-plane");
    goes(&target, "ConfigMap", "service-ca");
    publisher.phase("ca", Phase::Waiting);
    assert_eq!(reader.audit().writes().count(), 0);
}
