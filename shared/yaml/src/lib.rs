//! granit-parser's events, behind a type that is not generic.
//!
//! Generic code is optimised as the crate that uses it is, and the rest of Laminate is optimised for size.
//! That slows this parser down, and it is most of a merge. A crate of its own can be told otherwise.

use std::fmt;

use granit_parser::{Event, Parser, ScanError, Span, StrInput};

/// The events of a YAML text, without its comments.
pub struct Events<'a>(Parser<'a, StrInput<'a>>);

impl<'a> Events<'a> {
    #[inline(never)]
    pub fn new(text: &'a str) -> Self {
        Self(Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }))
    }
}

impl<'a> Iterator for Events<'a> {
    type Item = Result<(Event<'a>, Span), ScanError>;

    #[inline(never)]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next_event()
    }
}

impl fmt::Debug for Events<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
