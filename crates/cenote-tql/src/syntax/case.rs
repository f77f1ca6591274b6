//! Matches names that are written in another case.

use std::{
    collections::{HashMap, HashSet},
    ops::ControlFlow,
};

use cenote_format::Schema;
use sqlparser::{
    ast::{self, Expr, Query, Select, SelectItem, TableAlias, TableFactor, Visitor},
    tokenizer::{Location, Token, TokenWithSpan},
};

use super::{DATASET, ID, statement::single_name, walk};

/// The one name that is `wanted` exactly, or else the only one that is `wanted` in another case.
pub(crate) fn match_name<'a>(
    wanted: &str,
    names: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let folded = wanted.to_lowercase();
    let alike: HashSet<&str> =
        names.into_iter().filter(|name| name.to_lowercase() == folded).collect();
    alike.get(wanted).or_else(|| alike.iter().next().filter(|_| alike.len() == 1)).copied()
}

/// The names that a statement defines.
#[derive(Default)]
struct Aliases {
    names: HashSet<String>,
    /// Those that `WITH` gives, in lower case.
    queries: HashSet<String>,
    reads_other_tables: bool,
}

impl Aliases {
    fn add(&mut self, alias: &TableAlias) {
        self.names.insert(alias.name.value.clone());
        self.names.extend(alias.columns.iter().map(|column| column.name.value.clone()));
    }
}

impl Visitor for Aliases {
    type Break = cenote_format::Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Self::Break> {
        for named in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.add(&named.alias);
            self.queries.insert(named.alias.name.value.to_lowercase());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Self::Break> {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                self.names.insert(alias.value.clone());
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Self::Break> {
        super::select::alias_of(table).into_iter().for_each(|alias| self.add(alias));
        let TableFactor::Table { name, .. } = table else { return ControlFlow::Continue(()) };
        let name = single_name(name).map(|name| name.value.to_lowercase()).unwrap_or_default();
        self.reads_other_tables |= name != DATASET && !self.queries.contains(&name);
        ControlFlow::Continue(())
    }
}

/// Respells each word that can mean only one name anywhere in the statement, and says if any was.
///
/// A word that could mean several is left to [`respell`], once its scope is known. So are all words
/// of a statement that reads another table, whose columns are not known yet.
pub(super) fn respell_words(
    tokens: &mut [TokenWithSpan],
    statement: &ast::Statement,
    schema: &Schema,
) -> bool {
    let mut aliases = Aliases::default();
    if walk::read(statement, &mut aliases).is_err() || aliases.reads_other_tables {
        return false;
    }
    let columns = schema.columns().iter().map(|column| column.name());
    let mut names: HashMap<String, Vec<&str>> = HashMap::new();
    for name in aliases.names.iter().map(String::as_str).chain(columns).chain([DATASET, ID]) {
        names.entry(name.to_lowercase()).or_default().push(name);
    }
    let mut has_changed = false;
    for at in 0..tokens.len() {
        let is_call = tokens.get(at + 1).is_some_and(|next| next.token == Token::LParen);
        if let Token::Word(word) = &mut tokens[at].token
            && let Some(alike) = names.get(&word.value.to_lowercase())
            && let Some(name) = match_name(&word.value, alike.iter().copied())
            && name != word.value
            && (!is_call || name == DATASET)
        {
            name.clone_into(&mut word.value);
            has_changed = true;
        }
    }
    has_changed
}

/// Respells the column that is written at a place, and says if there was one.
pub(crate) fn respell(query: &mut Query, at: Location, name: &str) -> bool {
    let mut has_changed = false;
    walk::edit_expressions(query, |expr| {
        let parts = match expr {
            Expr::Identifier(ident) => std::slice::from_mut(ident),
            Expr::CompoundIdentifier(parts) => parts.as_mut_slice(),
            _ => &mut [],
        };
        if parts.first().is_some_and(|first| first.span.start == at)
            && let Some(last) = parts.last_mut().filter(|last| last.value != name)
        {
            name.clone_into(&mut last.value);
            has_changed = true;
        }
    });
    has_changed
}

/// The last place where a column of this name is written.
pub(crate) fn last_use(query: &Query, name: &str) -> Location {
    let mut last = Location::empty();
    walk::read_expressions(query, |expr| {
        let parts = match expr {
            Expr::Identifier(ident) => std::slice::from_ref(ident),
            Expr::CompoundIdentifier(parts) => parts.as_slice(),
            _ => &[],
        };
        if parts.last().is_some_and(|column| column.value == name) {
            last = last.max(parts[0].span.start);
        }
    });
    last
}

/// Whether the name at a place is in double quotes, where text may have been meant.
pub(crate) fn is_quoted(query: &Query, at: Location) -> bool {
    let mut found = false;
    walk::read_expressions(query, |expr| {
        if let Expr::Identifier(ident) = expr {
            found |= ident.span.start == at && ident.quote_style.is_some();
        }
    });
    found
}
