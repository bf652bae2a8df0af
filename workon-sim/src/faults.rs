//! Faults that wait for a call or a request to strike.

pub(crate) type Predicate<T> = Box<dyn FnMut(&T) -> bool + Send>;

pub(crate) struct Faults<T, F>(Vec<Rule<T, F>>);

struct Rule<T, F> {
    when: Predicate<T>,
    fault: F,
    repeats: bool,
}

impl<T, F: Clone> Faults<T, F> {
    pub fn once(&mut self, when: impl FnMut(&T) -> bool + Send + 'static, fault: F) {
        self.0.push(Rule { when: Box::new(when), fault, repeats: false });
    }

    pub fn always(&mut self, when: impl FnMut(&T) -> bool + Send + 'static, fault: F) {
        self.0.push(Rule { when: Box::new(when), fault, repeats: true });
    }

    /// The first fault that matches, which is used up unless it repeats.
    pub fn strike(&mut self, target: &T) -> Option<F> {
        let at = self.0.iter_mut().position(|rule| (rule.when)(target))?;
        Some(if self.0[at].repeats { self.0[at].fault.clone() } else { self.0.remove(at).fault })
    }
}

impl<T, F> Default for Faults<T, F> {
    fn default() -> Self {
        Self(Vec::new())
    }
}
