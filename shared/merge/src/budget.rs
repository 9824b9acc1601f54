//! Counts the memory and the work that one file takes, so that no input can take more than it is allowed.
//!
//! Code that allocates or loops in proportion to its input charges the [`Budget`] first, and stops once that is spent.
//! The counts follow from the input alone, so a preview, a running agent and a new pod all refuse the same layers.

use std::cell::{Cell, RefCell};

use laminate_model::{Problem, glob};

/// A step is about one byte looked at, or one link followed: 3 ns.
///
/// Work that is linear in a layer's text needs no steps, since the layers' size is bounded. Steps are for what
/// aliases, globs, several documents and repeated names multiply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cost {
    pub bytes: usize,
    pub steps: usize,
}

impl Cost {
    pub const fn new(bytes: usize, steps: usize) -> Self {
        Self { bytes, steps }
    }

    pub(crate) const fn and(self, other: Self) -> Self {
        Self::new(self.bytes.saturating_add(other.bytes), self.steps.saturating_add(other.steps))
    }
}

/// Who caused a cost: a file's part or its declaration of options, by index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Account {
    Part(usize),
    Declaration(usize),
}

#[derive(Debug, Default)]
pub struct Budget {
    counts: Counts,
    /// The index in `accounts` that is charged now, and the total when that began.
    open: Cell<(usize, Cost)>,
    /// Those of parts and of declarations, in turn.
    accounts: RefCell<Vec<Cost>>,
    is_too_deep: Cell<bool>,
}

#[derive(Debug, Default)]
struct Counts {
    allowed: Cell<Cost>,
    bytes: Cell<usize>,
    peak: Cell<usize>,
    steps: Cell<usize>,
}

impl Counts {
    fn swap(&self, other: &Self) {
        self.allowed.swap(&other.allowed);
        self.bytes.swap(&other.bytes);
        self.peak.swap(&other.peak);
        self.steps.swap(&other.steps);
    }
}

impl Budget {
    pub fn new(allowed: Cost) -> Self {
        Self { counts: Counts { allowed: allowed.into(), ..Counts::default() }, ..Self::default() }
    }

    #[inline]
    pub fn spend(&self, cost: Cost) {
        self.bytes(cost.bytes);
        self.steps(cost.steps);
    }

    #[inline]
    pub fn bytes(&self, bytes: usize) {
        let Counts { bytes: held, peak, .. } = &self.counts;
        held.set(held.get().saturating_add(bytes));
        peak.set(peak.get().max(held.get()));
    }

    #[inline]
    pub fn steps(&self, steps: usize) {
        self.counts.steps.update(|spent| spent.saturating_add(steps));
    }

    /// Gives back bytes that have been freed. A budget that is spent stays so.
    pub fn release(&self, bytes: usize) {
        if !self.is_spent() {
            self.counts.bytes.update(|held| held.saturating_sub(bytes));
        }
    }

    /// Ends all work, because a schema is nested too deeply for the stack. No memory limit would allow it.
    pub fn give_up_on_depth(&self) {
        self.is_too_deep.set(true);
        self.steps(self.left().steps + 1);
    }

    pub fn is_too_deep(&self) -> bool {
        self.is_too_deep.get()
    }

    /// Charges for a problem, of which sorting out the repeats makes copies.
    pub fn problem(&self, problem: &Problem) {
        self.spend(Cost::new(3 * problem.bytes(), 4 * problem.bytes()));
    }

    /// [`glob::matches_up_to`], which matches nothing once the budget is spent.
    pub fn glob(&self, pattern: &str, text: &str, ends: &[u8]) -> bool {
        let mut steps = 10;
        let matches =
            !self.is_spent() && glob::matches_up_to(pattern, text, ends, &mut steps, self.left().steps);
        self.steps(steps);
        matches
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.is_out_of_memory() || self.counts.steps.get() > self.counts.allowed.get().steps
    }

    #[inline]
    pub fn is_out_of_memory(&self) -> bool {
        self.counts.peak.get() > self.counts.allowed.get().bytes
    }

    /// The bytes that are held now, and the steps so far.
    pub fn held(&self) -> Cost {
        Cost::new(self.counts.bytes.get(), self.counts.steps.get())
    }

    /// The most bytes that were held at once, and the steps so far.
    pub fn peak(&self) -> Cost {
        Cost::new(self.counts.peak.get(), self.counts.steps.get())
    }

    pub fn left(&self) -> Cost {
        let (allowed, held) = (self.counts.allowed.get(), self.held());
        Cost::new(allowed.bytes.saturating_sub(held.bytes), allowed.steps.saturating_sub(held.steps))
    }

    /// Does optional `work` with an allowance of its own. Gives its result if that sufficed, and its steps.
    pub fn apart<T>(&self, allowed: Cost, work: impl FnOnce() -> T) -> (Option<T>, usize) {
        let other = Self::new(allowed);
        self.counts.swap(&other.counts);
        let result = work();
        self.counts.swap(&other.counts);
        ((!other.is_spent()).then_some(result), other.held().steps)
    }

    /// Charges `account` from now on. Returns the one that was charged until now.
    pub fn charge_to(&self, account: Account) -> Account {
        let index = match account {
            Account::Part(index) => 2 * index,
            Account::Declaration(index) => 2 * index + 1,
        };
        let now = self.held();
        let (before, then) = self.open.replace((index, now));
        let mut accounts = self.accounts.borrow_mut();
        let length = accounts.len().max(before + 1);
        accounts.resize(length, Cost::default());
        accounts[before].bytes += now.bytes.saturating_sub(then.bytes);
        accounts[before].steps += now.steps.saturating_sub(then.steps);
        Self::account(before)
    }

    /// Who has caused most of this `measure`.
    pub fn costliest(&self, measure: fn(&Cost) -> usize) -> Account {
        self.charge_to(Account::Part(0));
        let accounts = self.accounts.borrow();
        Self::account((0..accounts.len()).max_by_key(|index| measure(&accounts[*index])).unwrap_or(0))
    }

    fn account(index: usize) -> Account {
        if index.is_multiple_of(2) { Account::Part(index / 2) } else { Account::Declaration(index / 2) }
    }
}
