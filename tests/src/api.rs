//! The Kubernetes API, as JSON over kept-alive connections.

use std::io;

use serde_json::Value;

use crate::http::{Client, Connection, Request, Response, encode};
use crate::kinds;

/// A client that acts as one user, by default in one namespace. Kinds are spelt as in manifests: `ConfigMap`.
#[derive(Clone)]
pub struct Api {
    client: Client,
    token: String,
    namespace: Option<String>,
}

impl Api {
    pub(crate) fn new(client: Client, token: &str) -> Self {
        Self { client, token: token.to_owned(), namespace: None }
    }

    /// The same user in another namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self.clone() }
    }

    pub(crate) fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    /// An object's path or, with an empty name, its collection's.
    #[track_caller]
    pub fn path(&self, kind: &str, name: &str) -> String {
        let collection = kinds::collection(kind, self.namespace.as_deref());
        if name.is_empty() { collection } else { format!("{collection}/{name}") }
    }

    /// Any request, with any outcome. A PATCH is a JSON merge patch, or a JSON patch if it is a list.
    pub fn try_request(&self, method: &str, target: &str, body: Option<&Value>) -> io::Result<Response> {
        let mut request = self.authorized(method, target);
        if let Some(body) = body {
            let content_type = match method {
                "PATCH" if body.is_array() => "application/json-patch+json",
                "PATCH" => "application/merge-patch+json",
                _ => "application/json",
            };
            request = request.with_body(content_type, body.to_string());
        }
        self.client.send(request)
    }

    /// Any request, with any status.
    #[track_caller]
    pub fn request(&self, method: &str, target: &str, body: Option<&Value>) -> Response {
        match self.try_request(method, target, body) {
            Ok(response) => response,
            Err(error) => panic!("{method} {target}: {error}"),
        }
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Option<Value> {
        let response = self.request("GET", &self.path(kind, name), None);
        if response.status == 404 { None } else { Some(accepted(response)) }
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.select(kind, "")
    }

    /// The objects that match a label selector.
    #[track_caller]
    pub fn select(&self, kind: &str, selector: &str) -> Vec<Value> {
        let target = format!("{}?labelSelector={}", self.path(kind, ""), encode(selector));
        match accepted(self.request("GET", &target, None))["items"].take() {
            Value::Array(items) => items,
            _ => Vec::new(),
        }
    }

    #[track_caller]
    pub fn create(&self, object: impl Into<Value>) -> Value {
        accepted(self.try_create(object))
    }

    #[track_caller]
    pub fn try_create(&self, object: impl Into<Value>) -> Response {
        let object = object.into();
        self.request("POST", &self.path_of(&object, ""), Some(&object))
    }

    /// Replaces the object, or creates it if it is absent.
    #[track_caller]
    pub fn put(&self, object: impl Into<Value>) -> Value {
        accepted(self.try_put(object))
    }

    #[track_caller]
    pub fn try_put(&self, object: impl Into<Value>) -> Response {
        let object = object.into();
        let name = object["metadata"]["name"].as_str().expect("an object with a name");
        let response = self.request("PUT", &self.path_of(&object, name), Some(&object));
        if response.status == 404 { self.try_create(object) } else { response }
    }

    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        accepted(self.try_patch(kind, name, patch))
    }

    #[track_caller]
    pub fn try_patch(&self, kind: &str, name: &str, patch: Value) -> Response {
        self.request("PATCH", &self.path(kind, name), Some(&patch))
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        accepted(self.try_delete(kind, name));
    }

    #[track_caller]
    pub fn try_delete(&self, kind: &str, name: &str) -> Response {
        self.request("DELETE", &self.path(kind, name), None)
    }

    /// The changes from now on to the objects that match a label selector, which may be empty.
    #[track_caller]
    pub fn watch(&self, kind: &str, selector: &str) -> Watch {
        let target = format!("{}?labelSelector={}", self.path(kind, ""), encode(selector));
        let list = accepted(self.request("GET", &format!("{target}&limit=1"), None));
        let version = list["metadata"]["resourceVersion"].as_str().expect("a list has a version");
        let request = self.authorized("GET", &format!("{target}&watch=true&resourceVersion={version}"));
        let (connection, head) = self.client.begin(&request).expect("the API server answers");
        assert_eq!(head.status, 200, "watching {target}");
        Watch { connection, unread: Vec::new() }
    }

    fn authorized(&self, method: &str, target: &str) -> Request {
        Request::new(method, target).with_header("Authorization", &format!("Bearer {}", self.token))
    }

    #[track_caller]
    fn path_of(&self, object: &Value, name: &str) -> String {
        let kind = object["kind"].as_str().expect("an object with a kind");
        match object["metadata"]["namespace"].as_str() {
            Some(namespace) => self.within(namespace).path(kind, name),
            None => self.path(kind, name),
        }
    }
}

#[track_caller]
pub(crate) fn accepted(response: Response) -> Value {
    assert!(response.is_success(), "the API server answered {}: {}", response.status, response.text());
    response.json()
}

pub struct Watch {
    connection: Connection,
    unread: Vec<u8>,
}

impl Watch {
    /// Waits for the next event, which has a `type` and an `object`.
    #[track_caller]
    pub fn event(&mut self) -> Value {
        // Each event is one line, in one or more chunks.
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                return serde_json::from_slice(&line).expect("an event in JSON");
            }
            let chunk = self.connection.read_chunk().expect("another event on the watch");
            assert!(!chunk.is_empty(), "the API server ended the watch");
            self.unread.extend_from_slice(&chunk);
        }
    }
}
