//! What a query costs by each service's formula, both of which assume full pages.

use apollo_compiler::{
    ExecutableDocument,
    ast::{DirectiveList, Value},
    executable::{Field, Selection, SelectionSet},
    response::{JsonMap, JsonValue},
};

#[derive(Default)]
pub(super) struct Cost {
    /// Each connection, once per possible parent.
    connections: u64,
    /// All that the connections could hold.
    pub nodes: u64,
    /// Ten for each object, and one for each scalar.
    tenths: u64,
    /// The size asked of each connection, if one was.
    pub pages: Vec<Option<u64>>,
}

struct Walk<'a> {
    document: &'a ExecutableDocument,
    variables: &'a JsonMap,
    cost: Cost,
}

impl Cost {
    pub const DEFAULT_PAGE: usize = 50;

    pub fn of(document: &ExecutableDocument, root: &SelectionSet, variables: &JsonMap) -> Self {
        let mut walk = Walk { document, variables, cost: Self::default() };
        walk.selections(root, 1, 1);
        walk.cost
    }

    /// GitHub's measure.
    pub fn points(&self) -> u64 {
        (self.connections.saturating_add(50) / 100).max(1)
    }

    /// Linear's measure.
    pub fn complexity(&self) -> u64 {
        self.tenths.div_ceil(10)
    }
}

impl Walk<'_> {
    /// `page` is the size of the connection that these selections are on.
    fn selections(&mut self, set: &SelectionSet, parents: u64, page: u64) {
        for selection in &set.selections {
            match selection {
                _ if self.is_left_out(selection.directives()) => {}
                Selection::Field(field) if field.name == "nodes" => {
                    self.field(field, parents.saturating_mul(page));
                }
                Selection::Field(field) => self.field(field, parents),
                Selection::InlineFragment(it) => self.selections(&it.selection_set, parents, page),
                Selection::FragmentSpread(spread) => {
                    let fragment = &self.document.fragments[&spread.fragment_name];
                    self.selections(&fragment.selection_set, parents, page);
                }
            }
        }
    }

    fn field(&mut self, field: &Field, count: u64) {
        let mut page = 1;
        if field.ty().inner_named_type().ends_with("Connection") {
            let size = |name| self.value(field.specified_argument_by_name(name)?)?.as_u64();
            let asked = size("first").or_else(|| size("last"));
            page = asked.unwrap_or(Cost::DEFAULT_PAGE as u64);
            self.cost.pages.push(asked);
            self.cost.connections = self.cost.connections.saturating_add(count);
            self.cost.nodes = self.cost.nodes.saturating_add(count.saturating_mul(page));
        } else {
            let weight = if field.selection_set.is_empty() { 1 } else { 10 };
            self.cost.tenths = self.cost.tenths.saturating_add(count.saturating_mul(weight));
        }
        self.selections(&field.selection_set, count, page);
    }

    fn is_left_out(&self, directives: &DirectiveList) -> bool {
        let says = |name| self.value(directives.get(name)?.specified_argument_by_name("if")?);
        says("include") == Some(false.into()) || says("skip") == Some(true.into())
    }

    fn value(&self, value: &Value) -> Option<JsonValue> {
        match value {
            Value::Variable(name) => self.variables.get(name.as_str()).cloned(),
            Value::Boolean(flag) => Some((*flag).into()),
            other => other.to_i32().map(Into::into),
        }
    }
}
