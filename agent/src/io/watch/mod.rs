//! Lists a target and follows it for ever.
//!
//! kube's `watcher` does not serve here. It hides silence and reconnects, so a stale view would look healthy;
//! its back-off restarts with every list, so a missing Role is retried each second; and it logs bodies.

use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use kube::client::Body;
use laminate_model::Backoff;
use laminate_model::kubernetes::Update;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};

use super::api::{Api, ApiError, Cause, Cursor, LARGEST_ANSWER, Reader, Refusal, Target, read_more};

/// The stream never ends, and works only while it is polled.
///
/// The server is asked to end each watch after `timeout`: one that outlasts it is taken to be black-holed.
pub fn watch<T: Send + 'static>(
    api: &Api,
    target: Target,
    timeout: Duration,
    read: impl Fn(&str) -> Option<T> + Send + Sync + 'static,
) -> BoxStream<'static, Update<T>> {
    let watcher =
        Watcher { api: api.clone(), target, timeout, read: Box::new(read), backoff: Backoff::default() };
    Box::pin(stream::unfold((watcher, State::Unlisted(Duration::ZERO)), async |(mut watcher, mut state)| {
        loop {
            match watcher.step(state).await {
                (Some(update), next) => return Some((update, (watcher, next))),
                (None, next) => state = next,
            }
        }
    }))
}

struct Watcher<T> {
    api: Api,
    target: Target,
    timeout: Duration,
    read: Box<Reader<T>>,
    backoff: Backoff,
}

enum State {
    /// To list after this wait. Every failure leads here: replaying what was missed would pass through old states.
    Unlisted(Duration),
    /// To open a watch after this wait.
    Listed(Cursor, Duration),
    Watching(Cursor, Open),
}

struct Open {
    body: Body,
    since: Instant,
    /// What has arrived beyond the last whole line.
    buffer: Vec<u8>,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned {
    metadata: Cursor,
}

/// Lets the connection that has just finished get back to the pool, so that the next watch needs no new handshake.
const HANDOVER: Duration = Duration::from_millis(1);

/// A busy API server keeps a request waiting for up to 15 s.
const LONGEST_QUEUE: Duration = Duration::from_secs(20);

impl<T> Watcher<T> {
    async fn step(&mut self, state: State) -> (Option<Update<T>>, State) {
        let outcome = match state {
            State::Unlisted(wait) => {
                if !wait.is_zero() {
                    sleep(wait).await;
                }
                return match self.api.list_to_watch(&self.target, &*self.read).await {
                    Ok((items, cursor)) => (Some(Update::Listed(items)), State::Listed(cursor, HANDOVER)),
                    Err(error) => self.fail(error),
                };
            }
            State::Listed(cursor, wait) => {
                sleep(wait).await;
                self.open(&cursor).await.map(|open| (None, State::Watching(cursor, open)))
            }
            State::Watching(cursor, open) => self.next_event(cursor, open).await,
        };
        match outcome {
            Ok(step) => step,
            Err(cause) => {
                let error = self.api.failed("watch", &self.target, cause).await;
                self.fail(error)
            }
        }
    }

    fn fail(&mut self, error: ApiError) -> (Option<Update<T>>, State) {
        // After a silent watch, wait before listing, so that the status shows the failure for a moment.
        let at_least = if error.cause == Cause::Silent { Some(self.margin()) } else { error.retry_after() };
        let wait = self.backoff.next(fastrand::u8(..)).max(at_least.unwrap_or_default());
        tracing::debug!(?wait, "{error}");
        let update = if error.code() == Some(410) {
            Update::Expired
        } else {
            Update::Failed(Box::new(error.problem()))
        };
        (Some(update), State::Unlisted(wait))
    }

    /// How late a healthy server may be in ending a watch.
    fn margin(&self) -> Duration {
        (self.timeout / 20).max(Duration::from_secs(2))
    }

    fn deadline(&self, since: Instant) -> Instant {
        since + self.timeout + self.margin()
    }

    async fn open(&mut self, cursor: &Cursor) -> Result<Open, Cause> {
        let patience = (self.timeout + self.margin()).max(LONGEST_QUEUE);
        let body = self.api.watch(&self.target, cursor, self.timeout.as_secs().max(1), patience).await?;
        // The server counts the timeout from when it takes the watch up, not from when it was asked to.
        Ok(Open { body, since: Instant::now(), buffer: Vec::new() })
    }

    async fn next_event(
        &mut self,
        cursor: Cursor,
        mut open: Open,
    ) -> Result<(Option<Update<T>>, State), Cause> {
        let line =
            timeout_at(self.deadline(open.since), open.next_line()).await.unwrap_or(Err(Cause::Silent));
        // Only a watch that lasts shows health. A list may well succeed where the watch is forbidden.
        let lasted = open.since.elapsed() >= (self.timeout / 2).min(Duration::from_secs(5));
        if lasted {
            self.backoff.reset();
        }
        let Some(line) = line? else {
            let wait = if lasted { HANDOVER } else { self.backoff.next(fastrand::u8(..)) };
            // A server that ends every watch at once is not keeping us current.
            if wait > self.margin() {
                return Err(Cause::Unreachable("the API server keeps ending the watch early".to_owned()));
            }
            return Ok((None, State::Listed(cursor, wait)));
        };
        let event: Event<'_> = serde_json::from_slice(&line).map_err(|_| Cause::Undecodable)?;
        let json = event.object.get();
        let object = || (self.read)(json).ok_or(Cause::Undecodable);
        let update = match event.r#type {
            "ADDED" | "MODIFIED" => Some(Update::Put(object()?)),
            "DELETED" => Some(Update::Gone(object()?)),
            "BOOKMARK" => None,
            _ => return Err(Cause::Refused(Refusal::read(&self.target, None, json.as_bytes()))),
        };
        let Versioned { metadata: cursor } = serde_json::from_str(json).map_err(|_| Cause::Undecodable)?;
        Ok((update, State::Watching(cursor, open)))
    }
}

impl Open {
    /// `None` when the server has ended the watch.
    async fn next_line(&mut self) -> Result<Option<Vec<u8>>, Cause> {
        let mut searched = 0;
        loop {
            if let Some(offset) = self.buffer.iter().skip(searched).position(|byte| *byte == b'\n') {
                // The line takes the allocation with it, so a large object leaves no large buffer behind.
                let rest = self.buffer.split_off(searched + offset + 1);
                return Ok(Some(std::mem::replace(&mut self.buffer, rest)));
            }
            searched = self.buffer.len();
            if searched > LARGEST_ANSWER {
                return Err(Cause::TooLarge);
            }
            if !read_more(&mut self.body, &mut self.buffer).await? {
                return if self.buffer.is_empty() { Ok(None) } else { Err(Cause::Undecodable) };
            }
        }
    }
}

#[cfg(test)]
mod tests;
