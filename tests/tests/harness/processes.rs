//! Children, waiting, and the stand-in app.

use std::io::ErrorKind;
use std::time::Duration;

use laminate_tests::http::{Client, Request};
use laminate_tests::*;

#[test]
fn a_child_is_found_by_the_address_in_its_log() {
    let app = App::start();
    for line in ["INFO listening address=ADDRESS tls=false", r#"{"message":"listening","address":"ADDRESS"}"#]
    {
        let line = line.replace("ADDRESS", &app.address().to_string());
        let child = tool("sh").args(["-c", r#"echo "$0" >&2; exec sleep 600"#, &line]).start();
        assert_eq!(child.get("/readyz").status, 200);
        assert_eq!(child.terminate(), None);
    }
    assert_eq!(app.requests().len(), 2);
}

#[test]
#[should_panic(expected = "ended without logging")]
fn waiting_for_the_log_of_an_ended_child_fails_at_once() {
    tool("true").start().wait_for_log("listening");
}

#[test]
#[should_panic(expected = "in vain for: rain; last seen: sun")]
fn a_condition_that_never_holds_fails_with_what_was_seen() {
    eventually_within(Duration::from_millis(20), "rain", || Err::<(), _>("sun"));
}

#[test]
fn the_app_refuses_fails_and_accepts_on_one_port() {
    let app = App::closed();
    let client = Client::plain(app.address());
    let reload = |body: &str| {
        let response = client.send(Request::new("POST", "/reload").with_body("text/plain", body));
        response.map(|response| response.status).map_err(|error| error.kind())
    };
    for _ in 0..2 {
        assert_eq!(reload("unheard"), Err(ErrorKind::ConnectionRefused));
        app.up();
        app.answer(500);
        assert_eq!(reload("failed"), Ok(500));
        app.answer(200);
        assert_eq!(reload("taken"), Ok(200));
        app.down();
    }
    assert_eq!(app.requests().len(), 4);
    assert_eq!(app.accepted().iter().map(Request::text).collect::<Vec<_>>(), ["taken", "taken"]);
}
