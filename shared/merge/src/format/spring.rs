//! What Spring Boot makes of YAML and of properties: relaxed keys, indexed lists, and documents for a profile.

use std::borrow::Cow;

use super::indexed;
use super::reader::{Flaw, NODE, Reader};
use crate::tree::{NESTS, Node, Value, looks_typed, quote};

/// `a[b]` is `b` within `a`.
pub(super) fn nest<'a>(entry: &Node<'a>) -> Cow<'a, str> {
    if entry.key.name.contains('[') { segments(entry.key.name, Some).into() } else { entry.key.name.into() }
}

/// The same, and outside brackets, case, `-` and `_` do not count.
pub(super) fn fold<'a>(entry: &Node<'a>) -> Cow<'a, str> {
    let name = entry.key.name;
    if !name.bytes().any(|byte| byte.is_ascii_uppercase() || b"-_[".contains(&byte)) {
        return name.into();
    }
    segments(name, |c| (c != '-' && c != '_').then(|| c.to_ascii_lowercase())).into()
}

/// The same for a key of a `.properties` file, which is never split.
pub(super) fn fold_flat<'a>(entry: &Node<'a>) -> Cow<'a, str> {
    let key = fold(entry);
    if key.contains(NESTS) { key.replace(NESTS, ".").into() } else { key }
}

fn segments(name: &str, outside: fn(char) -> Option<char>) -> String {
    let (mut key, mut is_inside) = (String::with_capacity(name.len()), false);
    for c in name.chars() {
        match c {
            '[' if !is_inside => {
                key.extend((!key.is_empty() && !key.ends_with('.')).then_some(NESTS));
                is_inside = true;
            }
            ']' if is_inside => is_inside = false,
            _ if is_inside => key.push(c),
            _ => key.extend(outside(c)),
        }
    }
    key
}

/// Before Spring Boot 2.4, `spring.profiles` marked one of several documents.
pub(super) fn is_conditional(document: &Node<'_>, has_several: bool) -> bool {
    let mut is_set = false;
    for path in ["spring.config.activate.onprofile", "spring.config.activate.oncloudplatform"] {
        find(document, path, &mut |node, _| is_set |= !node.is_placeholder());
    }
    find(document, "spring.profiles", &mut |node, is_below| {
        is_set |= has_several && !is_below && !node.is_map() && !node.is_placeholder()
    });
    is_set
}

/// Calls `found` with each entry at `path`, or whose key goes on below it, in any spelling. Spring reads only letters and digits.
pub(crate) fn find<'a>(map: &Node<'a>, path: &str, found: &mut dyn FnMut(&'a Node<'a>, bool)) {
    for entry in if map.is_map() { map.children() } else { &[] } {
        let mut letters = entry.key.name.chars().filter(char::is_ascii_alphanumeric);
        if letters.next().map(|first| first.to_ascii_lowercase()) != path.chars().next() {
            continue;
        }
        let segment = |text: &str| {
            text.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase()
        };
        let segments = entry.key.name.split(['.', '[']).map(segment).filter(|text| !text.is_empty());
        let key = Vec::from_iter(segments.take(5)).join(".");
        match path.strip_prefix(&key) {
            Some("") => found(entry, false),
            Some(rest) => rest.strip_prefix('.').into_iter().for_each(|rest| find(entry, rest, found)),
            None if key.strip_prefix(path).is_some_and(|rest| rest.starts_with('.')) => found(entry, true),
            None => {}
        }
    }
}

/// Makes one list `x` of the keys `x[0]`, `x[1].name` and so on, in every map of `node`. `None` if there are none.
pub(super) fn gather<'a>(node: &Node<'a>, reader: &mut Reader<'a, '_>) -> Result<Option<Node<'a>>, Flaw> {
    let is_indexed = |member: &Node<'_>| node.is_map() && indexed::has_index(member.key.name);
    let mut changed = Vec::new();
    for (index, member) in node.children().iter().enumerate() {
        changed.extend(gather(member, reader)?.map(|member| (index, member)));
    }
    if changed.is_empty() && !node.children().iter().any(is_indexed) {
        return Ok(None);
    }
    node.children().iter().try_for_each(|_| reader.member(6 * NODE))?;
    let mut members = node.children().to_vec();
    changed.into_iter().for_each(|(index, member)| members[index] = member);
    // Each list stands where its first key stood.
    let lists = indexed::gather(members.iter().copied().filter(is_indexed), |key, _| spell(key), reader)?;
    let mut lists = lists.into_iter().peekable();
    let place = |member: Node<'a>| match is_indexed(&member) {
        true => lists.next_if(|list| list.position == member.position),
        false => Some(member),
    };
    let mut members: Vec<Node<'a>> = members.into_iter().filter_map(place).collect();
    members.extend(lists);
    let members = reader.nodes(&members);
    Ok(Some(Node { value: if node.is_map() { Value::Map(members) } else { Value::List(members) }, ..*node }))
}

/// `key` as a key of YAML.
pub(super) fn spell(key: &str) -> String {
    let is_plain = key.starts_with(char::is_alphanumeric)
        && key.chars().all(|c| c.is_alphanumeric() || "-_./[]".contains(c))
        && !looks_typed(key);
    if is_plain { key.to_owned() } else { quote(key) }
}
