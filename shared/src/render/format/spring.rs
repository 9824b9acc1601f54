//! What Spring Boot makes of YAML and of properties: relaxed keys, indexed lists, and documents for a profile.

use std::borrow::Cow;

use super::indexed;
use super::reader::{Flaw, NODE, Reader};
use crate::render::tree::{NESTS, Node, Value, looks_typed, quote};

/// Outside brackets, case, `-` and `_` do not count. `a[b]` is `b` within `a`.
pub(crate) fn fold<'a>(entry: &Node<'a>) -> Cow<'a, str> {
    let name = entry.key.name;
    if !name.bytes().any(|byte| byte.is_ascii_uppercase() || b"-_[".contains(&byte)) {
        return name.into();
    }
    let (mut key, mut is_inside) = (String::with_capacity(name.len()), false);
    for c in name.chars() {
        match c {
            '[' if !is_inside => {
                key.extend((!key.is_empty() && !key.ends_with('.')).then_some(NESTS));
                is_inside = true;
            }
            ']' if is_inside => is_inside = false,
            _ if is_inside => key.push(c),
            '-' | '_' => {}
            _ => key.push(c.to_ascii_lowercase()),
        }
    }
    key.into()
}

pub(super) fn is_conditional(document: &Node<'_>) -> bool {
    let is_set = |path| find(document, path).is_some_and(|node| !node.is_map() && !node.is_placeholder());
    // The last is the form before Spring Boot 2.4.
    ["spring.config.activate.onprofile", "spring.config.activate.oncloudplatform", "spring.profiles"]
        .into_iter()
        .any(is_set)
}

/// The entry at `path`, which is folded, in any spelling.
pub(crate) fn find<'a>(map: &Node<'a>, path: &str) -> Option<&'a Node<'a>> {
    let entries = if map.is_map() { map.children() } else { &[] };
    entries.iter().find_map(|entry| {
        let first =
            entry.key.name.bytes().find(u8::is_ascii_alphabetic).map(|byte| byte.to_ascii_lowercase());
        let key = (first == path.bytes().next()).then(|| fold(entry).replace(NESTS, "."))?;
        match path.strip_prefix(&key)? {
            "" => Some(entry),
            rest => find(entry, rest.strip_prefix('.')?),
        }
    })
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
