//! The first release's estimate of a merge's memory, from the size of its text. The pipeline counts instead.

use crate::model::{Problem, Reason};
use crate::render::generation::{Generation, parsed};
use crate::render::layer::Layer;

/// What an agent takes with no layers, with room for a page of a list.
const BASE: u64 = 12 << 20;
const PAGE: u64 = 4096;
/// Each byte can be there four times: in its layer, in the merge, and on the volume in two generations.
const COPIES: u64 = 4;
/// Merging a file and comparing it with its last version peaks at this many times the size of its layers, if
/// a setting has 20 bytes. A denser file takes more, and a higher figure would refuse many that fit.
const PARSING: u64 = 48;

/// Checks, before a merge, that the largest parsed file could be merged and compared with its last version.
pub fn check_parsing(layers: &[Layer], layer_bytes: u64, memory_limit: u64) -> Option<Problem> {
    let to_parse = |bytes: u64| excess(COPIES * layer_bytes + PARSING * bytes, memory_limit);
    // Usually it would fit even if all were one file, and then there is no need to find the largest.
    to_parse(
        layers.iter().flat_map(|layer| layer.object.data.values()).map(|content| content.len() as u64).sum(),
    )?;
    let (file, bytes) = parsed::largest(layers)?;
    let needed = to_parse(bytes)?;
    let message = format!("parsing its {} KiB of layers needs {needed}", bytes.div_ceil(1024));
    let remedy = "raise that limit, or split the file";
    Some(Problem::error(Reason::Limit, message, remedy).file(&file))
}

/// Checks that `new` fits beside `old`. A memory-backed volume's pages are charged to whoever wrote them.
pub fn check(
    new: &Generation,
    old: Option<&Generation>,
    layer_bytes: u64,
    memory_limit: u64,
) -> Option<Problem> {
    let pages = |generation: &Generation| -> u64 {
        generation.files.values().map(|file| (file.content.len() as u64).next_multiple_of(PAGE)).sum()
    };
    let content = layer_bytes + new.bytes() as u64 + pages(new) + old.map_or(0, pages);
    let message = format!("these files need {}", excess(content, memory_limit)?);
    Some(Problem::error(Reason::Limit, message, "raise that limit, or make the files smaller"))
}

/// How `content` goes past the limit, in words, if it does.
fn excess(content: u64, memory_limit: u64) -> Option<String> {
    // Under a limit too tight for the estimate of the base, small configs are still merged.
    (content > memory_limit.saturating_sub(BASE).max(4 << 20)).then(|| {
        let (needed, limit) = ((BASE + content).div_ceil(1 << 20), memory_limit >> 20);
        format!("about {needed} MiB, past the agent's memory limit of {limit} MiB")
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::{Kind, Object, ObjectId};

    #[test]
    fn a_file_is_refused_unparsed_if_its_layers_together_are_too_large_to_parse() {
        let check = |file: &str, sizes: &[usize]| {
            let layer = |(index, size): (usize, &usize)| {
                let mut object = Object::new(ObjectId::new(Kind::ConfigMap, "shop", &format!("l{index}")));
                object.data.insert(file.to_owned(), vec![b'#'; *size].into());
                Layer::read(&Arc::new(object), &mut Vec::new()).unwrap()
            };
            let layers: Vec<Layer> = sizes.iter().enumerate().map(layer).collect();
            check_parsing(&layers, sizes.iter().sum::<usize>() as u64, 128 << 20)
        };
        assert_eq!(check("app.yaml", &[1 << 20, 50 << 10, 50 << 10]), None);
        assert_eq!(check("app.bin", &[1 << 20; 3]), None);
        let problem = check("app.yaml", &[1 << 20; 3]).unwrap().to_string();
        assert!(problem.contains("app.yaml") && problem.contains("168 MiB"), "{problem}");
    }

    #[test]
    fn a_generation_must_fit_beside_the_one_that_it_replaces() {
        let files = Generation::found([("big".to_owned(), vec![0; 8 << 20].into(), 0o644)]);
        assert_eq!(check(&files, None, 8 << 20, 40 << 20), None);
        let problem = check(&files, Some(&files), 8 << 20, 40 << 20).unwrap();
        assert!(problem.message.contains("44 MiB") && problem.message.contains("40 MiB"), "{problem}");
        let budgets = [Some(0), Some(64 << 20), None].map(crate::footprint::layer_budget);
        assert_eq!(budgets.map(|budget| budget >> 20), [1, 13, 128]);
    }
}
