//! A stand-in for someone else's mutating webhook.

use std::io;
use std::net::Ipv4Addr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::{ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::Identity;
use crate::http::{Connection, Listener, Response};

pub struct Webhook {
    listener: Listener,
    ca: String,
}

impl Webhook {
    /// Answers every review with this JSON patch.
    pub fn start(patch: Value) -> Self {
        let identity = Identity::new(&["127.0.0.1"]);
        let (tls, patch) = (identity.server_config(), BASE64_STANDARD.encode(patch.to_string()));
        let listener = Listener::new(Ipv4Addr::LOCALHOST.into(), move |socket| {
            let session = ServerConnection::new(tls.clone()).map_err(io::Error::other)?;
            let mut connection = Connection::new(socket, |socket| StreamOwned::new(session, socket))?;
            loop {
                let mut review = connection.read_request()?.json();
                let uid = review["request"].take()["uid"].take();
                review["response"] =
                    json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch});
                let headers = vec![("Content-Type".to_owned(), "application/json".to_owned())];
                connection.write_response(&Response {
                    status: 200,
                    headers,
                    body: review.to_string().into(),
                })?;
            }
        });
        listener.open();
        Self { listener, ca: identity.ca }
    }

    pub fn url(&self) -> String {
        format!("https://{}/", self.listener.address())
    }

    pub fn ca(&self) -> &str {
        &self.ca
    }
}
