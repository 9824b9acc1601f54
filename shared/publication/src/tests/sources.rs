//! One source: how it is read, shaped and refused.

use super::*;

fn errors(object: Object) -> String {
    check(&Arc::new(object), 128 << 20)
        .iter()
        .filter(|problem| problem.is_error())
        .map(ToString::to_string)
        .collect()
}

fn secret(r#type: &str, keys: &[&str], settings: &[(&str, &str)]) -> Object {
    let object = Object::new(ObjectId::new(Kind::Secret, "platform", "s")).with_label(label::PUBLISH, "true");
    let object = keys.iter().fold(object, |object, key| object.with_file(key, "hunter2"));
    annotated(Object { secret_type: Some(r#type.to_owned()), ..object }, settings)
}

#[test]
fn an_annotation_that_cannot_be_read_is_named_and_never_widens_or_withdraws() {
    let before = settle(&cluster([source("x", &[("to", "a")])]));
    for (key, value) in [
        ("to", "“a”"),
        ("to", "a b"),
        ("to", "A"),
        ("to", "team-.*"),
        ("to-selector", ""),
        ("to-selector", "env: dev"),
        ("on-request", "yes"),
        ("as", ""),
        ("as", "a/b"),
        ("keys", " "),
        ("keys", "from=../x"),
        ("keys", "from=x, other=x"),
        ("keep", "1"),
        ("weight", " -1"),
    ] {
        let broken = source("x", &[("to", "b"), (key, value)]);
        assert!(
            errors(broken.clone()).contains(&format!("annotation laminate.dev/{key}:")),
            "{key}: {value}"
        );
        let mut snapshot = before.clone();
        snapshot.insert(broken);
        assert!(plan_of(&snapshot, &Config::default()).steps.is_empty(), "{key}: {value}");
    }
    assert!(errors(source("x", &[])).contains("laminate.dev/to: it is missing"));
}

#[test]
fn lists_and_switches_forgive_spaces_line_ends_and_letter_case() {
    let typed = source(
        "x",
        &[("to", " a ,,\r\nb\n"), ("as", " y\n"), ("keys", "from = k ,"), ("on-request", "False")],
    );
    assert_eq!(replicas(&settle(&cluster([typed.with_label(label::PUBLISH, "True")]))), ["a/y<x", "b/y<x"]);
}

#[test]
fn a_publish_label_of_false_withdraws_and_any_other_word_holds() {
    let mut snapshot = settle(&cluster([source("x", &[("to", "a")])]));
    for (value, left) in [("yes", 1), ("false", 0)] {
        snapshot.insert(source("x", &[("to", "a")]).with_label(label::PUBLISH, value));
        assert_eq!(replicas(&settle(&snapshot)).len(), left, "{value}");
    }
}

#[test]
fn a_secret_keeps_its_type_only_with_the_keys_that_the_type_promises() {
    let (tls, keys) = ("kubernetes.io/tls", ["ca.crt", "tls.crt", "tls.key"]);
    for (r#type, chosen, wanted) in [
        (tls, "ca.crt", "Opaque"),
        (tls, "tls.crt, tls.key", tls),
        (tls, "tls.crt, tls.key=key.pem", "Opaque"),
        ("example.com/own", "ca.crt, tls.crt", "Opaque"),
        ("example.com/own", "ca.crt, tls.crt, tls.key", "example.com/own"),
    ] {
        let after = settle(&cluster([secret(r#type, &keys, &[("to", "a"), ("keys", chosen)])]));
        let replica = after.list(Kind::Secret, "a").next().unwrap();
        assert_eq!(replica.secret_type.as_deref(), Some(wanted), "{chosen}");
    }
}

#[test]
fn a_missing_key_is_an_error_that_suggests_the_nearest() {
    let message = errors(secret("Opaque", &["ca.crt"], &[("to", "a"), ("keys", "ca.cert")]));
    assert!(message.contains("key ca.cert") && message.contains("did you mean ca.crt?"), "{message}");
}

#[test]
fn a_layer_is_checked_under_its_new_name_and_reported_under_its_old() {
    let broken = |keys| secret("Opaque", &[], &[("to", "a"), ("keys", keys)]).with_file("raw", "a: [hunter2");
    assert_eq!(errors(broken("raw=app.yaml")), "", "only a layer is parsed");
    assert_eq!(errors(broken("raw").with_label(label::STACK, "web")), "");
    let message = errors(broken("raw=app.yaml").with_label(label::STACK, "web"));
    assert!(
        message.starts_with("syntax") && message.contains("key raw") && !message.contains("hunter2"),
        "{message}"
    );
}

#[test]
fn a_replica_marked_for_publishing_is_neither_a_source_nor_pruned() {
    let copy = annotated(source("x", &[("to", "a")]), &[("source", "gone/x")])
        .with_label(label::PUBLISHER, "laminate");
    assert!(errors(copy.clone()).contains("a replica is never a source"));
    assert!(plan_of(&cluster([copy]), &Config::default()).steps.is_empty());
}

#[test]
fn an_object_is_ours_by_two_marks_and_never_with_the_label_of_another_instance() {
    for (publisher, annotation, written, ours) in [
        (Some("laminate"), true, false, true),
        (Some("laminate"), false, true, true),
        (None, true, true, true),
        (Some("laminate"), false, false, false),
        (None, true, false, false),
        (None, false, true, false),
        (Some("other"), true, true, false),
    ] {
        let mut object = Object::new(ObjectId::new(Kind::Secret, "a", "x"));
        object.labels.extend(publisher.map(|name| (label::PUBLISHER.to_owned(), name.to_owned())));
        object.annotations.extend(annotation.then(|| ("laminate.dev/source".to_owned(), "p/x".to_owned())));
        assert_eq!(
            Occupant::of(&object, "laminate", Some(written)).replica().is_some(),
            ours,
            "{object:?} {written}"
        );
    }
}

#[test]
fn a_copy_of_a_replica_is_kept_current_where_it_is_wanted_and_reported_where_it_is_not() {
    let mut snapshot = settle(&cluster([source("x", &[("to", "a,b")])]));
    let mut inventory = Inventory::of(&snapshot, "laminate");
    for (slot, occupant) in &mut inventory.occupants {
        *occupant = Occupant::of(&snapshot.objects[slot], "laminate", Some(false));
    }
    snapshot.insert(source("x", &[("to", "a")]).with_file("more", "1"));
    let publications = Publications::read(&snapshot, &Config::default());
    let steps = plan(&inventory, &publications).steps;
    assert!(matches!(&steps[..], [Step { slot, write: Write::Update(..) }] if slot.namespace == "a"));
    let unpruned = unpruned_copies(&inventory, &publications);
    assert!(matches!(&unpruned[..], [one] if one.to_string().contains("b/x")), "{unpruned:?}");
}

#[test]
fn a_misspelt_or_misplaced_narrowing_publishes_nothing() {
    let open = || source("x", &[("to", "*")]);
    for (key, meant) in [
        ("key", "keys"),
        ("Keys", "keys"),
        ("to-selecter", "to-selector"),
        ("toSelector", "to-selector"),
        ("selector", "to-selector"),
        ("on_request", "on-request"),
    ] {
        let mistaken = annotated(open(), &[(key, "true")]);
        assert!(errors(mistaken.clone()).contains(&format!("annotation laminate.dev/{meant}:")), "{key}");
        assert!(replicas(&settle(&cluster([mistaken]))).is_empty(), "{key}");
    }
    assert!(errors(open().with_label("laminate.dev/on-request", "true")).contains("the label"));
    // A later release's annotation is only a warning, as is a stray one beside the real one.
    for harmless in [&[("keep", "true"), ("future", "1")], &[("keys", "from"), ("key", "from")]] {
        assert_eq!(errors(annotated(open(), harmless)), "");
    }
}

#[test]
fn labels_that_admission_adds_are_accepted_and_any_other_change_is_not() {
    let snapshot = cluster([source("x", &[("to", "a")])]);
    let Step { slot, write } = plan_of(&snapshot, &Config::default()).steps.remove(0);
    let payload = write.payload().unwrap();
    assert_eq!(Occupant::written(&payload.replica(&slot).with_file("k", "v"), "laminate", payload), None);

    let labelled = Occupant::written(&payload.replica(&slot).with_label("k", "v"), "laminate", payload);
    let mut inventory = Inventory::of(&snapshot, "laminate");
    inventory.occupants.insert(slot, labelled.unwrap());
    assert!(plan(&inventory, &Publications::read(&snapshot, &Config::default())).steps.is_empty());
}
