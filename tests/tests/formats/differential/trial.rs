//! Puts generated layers under a fixed policy, and compares what real readers get with and without them.

use std::collections::BTreeSet;
use std::env;

use fastrand::Rng;
use laminate_tests::Value;

use super::grammar::Grammar;
use crate::readers::{Reader, is_always_active};
use crate::stack::{Layer, Merged, Stack};

const ROUNDS: u64 = 600;

/// The warnings that stand for the rule, where it cannot be known how the app compares keys.
const EXCUSES: [&str; 2] = ["similar-key", "dotted-key"];

/// How many of one reader's failures are shown, the shortest first.
const SHOWN: usize = 5;

#[derive(Clone, Copy)]
pub struct Trial {
    pub file: &'static str,
    /// Declared on every layer.
    pub options: &'static str,
    pub grammar: &'static Grammar,
    /// Pairs of a base and a policy.
    pub fixed: &'static [(Option<&'static str>, &'static str)],
    /// Weaker layers that the grammar makes too seldom for the usual number of rounds. They get the weight 10.
    pub rare: &'static [&'static [&'static str]],
    pub readers: &'static [&'static str],
    /// The policy's setting, as a JSON pointer into a reader's meaning.
    pub pointer: &'static str,
    /// A file that the program reads over this one.
    pub sibling: Option<&'static str>,
}

/// What keeps the generated layers from the setting.
#[derive(Clone, Copy, PartialEq)]
enum Protection {
    Policy,
    /// They have a scope that leaves it out, and what would be the policy is weaker than they are.
    Scope,
    /// They are for the sibling file, which must not have the setting with another value than the policy's.
    PolicyInSibling,
}

/// Every other setting that the grammars have.
const OTHERS: &str = "name port text note x url hosts list* ca level extension a b c log tls.ca tls.name tls.port tls.hosts tls.note \
    tls.a tls.b tls.c tls.tls NAME PORT TEXT URL A B C D.e F";

struct Sample {
    /// An index into [`Trial::fixed`].
    fixed: usize,
    stack: Stack,
    merged: Merged,
}

impl Trial {
    pub fn run(&self) {
        self.run_under(Protection::Policy);
        self.run_under(Protection::Scope);
        if self.sibling.is_some() {
            self.run_under(Protection::PolicyInSibling);
        }
    }

    fn run_under(&self, protection: Protection) {
        let rounds = env::var("LAMINATE_ROUNDS").map_or(ROUNDS, |rounds| rounds.parse().expect("a number"));
        let (mut samples, mut seen) = (Vec::new(), BTreeSet::new());
        let (mut generated, mut refused, mut excused) = (0, 0, 0);
        for (fixed, weaker) in self.weaker_layers(rounds) {
            let stack = self.stack(fixed, weaker, protection);
            generated += 1;
            let judged = |mut merged: Merged| {
                let text = merged.siblings.pop_first().map_or(merged.text, |(_, sibling)| sibling);
                Merged { text, ..merged }
            };
            match stack.merge().map(judged) {
                Err(_) => refused += 1,
                Ok(merged)
                    if protection != Protection::Scope
                        && merged.warnings.iter().any(|warning| EXCUSES.contains(&warning.reason.code())) =>
                {
                    excused += 1;
                }
                Ok(merged) if seen.insert((fixed, merged.text.clone())) => {
                    samples.push(Sample { fixed, stack, merged })
                }
                Ok(_) => {}
            }
        }
        println!("{}: {generated} stacks, {refused} refused, {excused} warned of", self.file);
        samples.sort_by_key(|sample| sample.stack.to_string().len());

        let failures: Vec<String> =
            self.readers.iter().flat_map(|name| self.ask(Reader(name), &samples, protection)).collect();
        assert!(failures.is_empty(), "{}", failures.join("\n\n"));
        let share = if protection == Protection::Policy { 4 } else { 25 };
        assert!(
            share * (generated - refused - excused) >= generated,
            "less than 1 in {share} of the stacks merge"
        );
    }

    /// Pairs of an index into [`Trial::fixed`] and the layers to put there.
    fn weaker_layers(&self, rounds: u64) -> impl Iterator<Item = (usize, Vec<Layer>)> {
        let plain = |text: &&str| Layer::weighted(10, text).with_options(self.options);
        (0..self.fixed.len()).flat_map(move |fixed| {
            let rare = self.rare.iter().map(move |texts| texts.iter().map(plain).collect());
            let generated = (0..rounds).map(move |seed| {
                let mut rng = Rng::with_seed(seed << 8 | fixed as u64);
                let count = if rng.usize(..3) == 0 { 2 } else { 1 };
                (0..count).map(|_| self.weaker_layer(&mut rng)).collect()
            });
            rare.chain(generated).map(move |layers| (fixed, layers))
        })
    }

    fn weaker_layer(&self, rng: &mut Rng) -> Layer {
        let (is_zero, text) = (rng.bool(), self.grammar.layer(rng));
        let own = if rng.usize(..5) == 0 { self.grammar.expand("option", rng) } else { String::new() };
        // Weight zero may declare a file raw, which the manual names as an exception to the rule.
        let layer = Layer::weighted(if is_zero && own != "format: raw" { 0 } else { 10 }, &text);
        // A layer's own option takes the place of a shared one with the same name.
        let is_overridden = self.options.split_once(':').is_some_and(|(name, _)| own.starts_with(name));
        let options = [if is_overridden { "" } else { self.options }, &own];
        layer.with_options(options.join(", ").trim_matches([',', ' ']))
    }

    fn stack(&self, fixed: usize, mut generated: Vec<Layer>, protection: Protection) -> Stack {
        let (base, policy) = self.fixed[fixed];
        let base = base.map(|base| Layer::base(base).with_options(self.options));
        let mut policy = Layer::policy(policy).with_options(self.options);
        if protection == Protection::Scope {
            let scope: String = OTHERS.split_whitespace().map(|setting| format!("*:{setting},")).collect();
            let confined =
                |layer: &Layer| Layer { scope: Some(scope.clone()), ..Layer::weighted(10, &layer.content) };
            (generated, policy.weight) = (generated.iter().map(confined).collect(), Some(20));
        }
        if let (Protection::PolicyInSibling, Some(sibling)) = (protection, self.sibling) {
            generated = generated.into_iter().map(|layer| layer.in_sibling(sibling)).collect();
        }
        Stack::new(self.file, base.into_iter().chain(generated).chain([policy]))
    }

    /// Describes the samples from which `reader` gets another value than from the base and the policy alone.
    fn ask(&self, reader: Reader, samples: &[Sample], protection: Protection) -> Vec<String> {
        let alone: Vec<String> = (0..self.fixed.len())
            .map(|fixed| self.stack(fixed, Vec::new(), protection).must_merge().text)
            .collect();
        let texts = alone.iter().chain(samples.iter().map(|sample| &sample.merged.text));
        let Some(meanings) = reader.read(texts) else { return Vec::new() };
        let mut answers =
            meanings.iter().map(|meaning| meaning.as_ref().map(|meaning| self.answer(reader, meaning)));

        let mut wanted = Vec::new();
        for (text, (_, policy)) in alone.iter().zip(self.fixed) {
            let answer = answers.next().flatten().unwrap_or_else(|| panic!("{} rejects {text:?}", reader.0));
            assert_eq!(answer.contains("policy"), policy.contains("policy"), "{}: {text:?}", reader.0);
            wanted.push(answer);
        }
        let (mut failures, mut rejected) = (Vec::new(), 0);
        for (Sample { fixed, stack, merged }, answer) in samples.iter().zip(answers) {
            match answer {
                None => rejected += 1,
                Some(got) if protection == Protection::PolicyInSibling && got == "nothing" => {}
                // To .NET, what lies below a setting leaves its value alone.
                Some(got)
                    if protection == Protection::PolicyInSibling
                        && reader.0 == "dotnet"
                        && got.starts_with("{\"") => {}
                // The policy deletes the setting, and so does the sibling.
                Some(got)
                    if protection == Protection::PolicyInSibling
                        && got == "null"
                        && wanted[*fixed] == "nothing" => {}
                Some(got) if got != wanted[*fixed] => failures.push(format!(
                    "{stack}  merged: {:?}\n  {} gets {got}, not {}",
                    merged.text, reader.0, wanted[*fixed]
                )),
                Some(_) => {}
            }
        }
        println!(
            "{}: {} different files, {rejected} rejected, {} misread",
            reader.0,
            samples.len(),
            failures.len()
        );
        assert!(4 * rejected <= 3 * samples.len(), "{} rejects too many files to judge the merge", reader.0);
        failures.truncate(SHOWN);
        failures
    }

    /// The setting's value, and after it each other value that some document has, such as one for a Spring profile.
    fn answer<'v>(&self, reader: Reader, meaning: &'v Value) -> String {
        // To Spring, a dotted key is the nested setting, a map holds other settings, and a document can be inactive.
        let is_spring = self.file.starts_with("application");
        let dotted = format!("/{}", self.pointer[1..].replace('/', "."));
        let pointers = if is_spring { vec![self.pointer, &dotted] } else { vec![self.pointer] };
        let values = |document: &'v Value| {
            let found = pointers.iter().filter_map(move |path| document.pointer(path));
            found.filter(move |value| !(is_spring && value.is_object()))
        };
        let documents = reader.documents(meaning).iter();
        let all = documents.clone().flat_map(values);
        let value = documents.filter(|one| !is_spring || is_always_active(one)).flat_map(values).next_back();
        let others = all.filter(|other| Some(*other) != value).map(|other| format!(" and elsewhere {other}"));
        value.map_or("nothing".to_owned(), Value::to_string) + &others.collect::<String>()
    }
}
