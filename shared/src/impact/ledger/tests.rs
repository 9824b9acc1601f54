use super::*;

fn rules() -> OnChange {
    "{critical: {evict: true}, medium: {http: {url: 'http://app'}}}".parse().unwrap()
}

fn write(ledger: &mut Ledger, level: Level, old: &str, new: &str) {
    let value = |text: &str| Some(Value { text: text.into(), secret: true });
    let (file, setting) = ("app.yaml".to_owned(), level.to_string());
    ledger.record(&Change { file, setting, layer: None, old: value(old), new: value(new) }, level);
    ledger.generation += 1;
    ledger.prune(&rules());
}

fn owed(ledger: &Ledger) -> Vec<(&'static str, usize)> {
    ledger.owed(&rules()).iter().map(|owed| (owed.action.kind(), owed.changes)).collect()
}

fn begin_http(ledger: &mut Ledger) -> Notice {
    ledger.begin(rules().action(Level::Medium).unwrap(), &rules())
}

#[test]
fn each_action_is_owed_once_highest_first_and_acknowledged_alone() {
    let mut ledger = Ledger::new([7; 16], 1);
    for level in [Level::Low, Level::Medium, Level::High, Level::Critical] {
        write(&mut ledger, level, "a", "b");
    }
    assert_eq!(owed(&ledger), [("evict", 1), ("http", 2)]);
    let notice = begin_http(&mut ledger);
    ledger.settle(notice, Delivery::Told, &rules());
    assert_eq!(owed(&ledger), [("evict", 1)]);
}

#[test]
fn a_change_that_is_taken_back_is_owed_only_if_the_app_may_have_seen_it() {
    for (delivery, still_owed) in
        [(Delivery::Missed, false), (Delivery::Unsure, true), (Delivery::Told, true)]
    {
        for during_the_call in [false, true] {
            let mut ledger = Ledger::new([7; 16], 1);
            write(&mut ledger, Level::Medium, "a", "b");
            let notice = begin_http(&mut ledger);
            if during_the_call {
                write(&mut ledger, Level::Medium, "b", "a");
                ledger.settle(notice, delivery, &rules());
            } else {
                ledger.settle(notice, delivery, &rules());
                write(&mut ledger, Level::Medium, "b", "a");
            }
            assert_eq!(!owed(&ledger).is_empty(), still_owed, "{delivery:?} {during_the_call}");
        }
    }
}

#[test]
fn doubt_reloads_but_never_evicts() {
    let mut ledger = Ledger::new([7; 16], 1);
    ledger.doubt("app.yaml", &rules());
    assert_eq!(owed(&ledger), [("http", 1)]);
}

#[test]
fn neither_the_stored_form_nor_a_notice_holds_a_value() {
    let mut ledger = Ledger::new([7; 16], 1);
    write(&mut ledger, Level::Medium, "hunter2", "hunter3");
    assert!(!String::from_utf8(ledger.encode()).unwrap().contains("hunter"));
    assert_eq!(Ledger::decode(&ledger.encode()).unwrap(), ledger);
    assert_eq!(
        serde_json::to_string(&begin_http(&mut ledger)).unwrap(),
        r#"{"generation":2,"changes":[{"file":"app.yaml","setting":"medium","level":"medium","layer":null}]}"#
    );
}

#[test]
fn version_1_opens_and_a_later_version_is_named() {
    let stored = r#"{"version":1,"key":[7,7,7,7,7,7,7,7,7,7,7,7,7,7,7,7],"generation":4,"entries":{"app.yaml":{
        "a":{"level":"critical","layer":{"kind":"Secret","namespace":"n","name":"s"},"told":"absent","written":{"digest":"x"}},
        "b":{"level":"medium","layer":null,"told":"unknown","written":"absent"}}}}"#;
    let ledger = Ledger::decode(stored.as_bytes()).unwrap();
    assert_eq!((ledger.generation, owed(&ledger)), (4, vec![("evict", 1), ("http", 1)]));
    assert!(Ledger::decode(br#"{"version":2}"#).unwrap_err().contains("later release"));
}
