//! Walks over a syntax tree.
//!
//! sqlparser compiles its whole walk anew for each type of visitor, which is a third of a megabyte
//! and many seconds. So every visitor goes through one of the two types here.

use std::ops::ControlFlow;

use cenote_format::{Error, Result};
use sqlparser::ast::{Expr, Query, Select, TableFactor, Visit, VisitMut, Visitor, VisitorMut};

struct Reader<'a>(&'a mut dyn Visitor<Break = Error>);
struct Editor<'a>(&'a mut dyn VisitorMut<Break = Error>);

macro_rules! forward {
    ($($method:ident($node:ty)),* $(,)?) => {
        type Break = Error;
        $(fn $method(&mut self, node: $node) -> ControlFlow<Error> {
            self.0.$method(node)
        })*
    };
}

impl Visitor for Reader<'_> {
    forward! {
        pre_visit_query(&Query), post_visit_query(&Query),
        pre_visit_select(&Select), post_visit_select(&Select),
        pre_visit_table_factor(&TableFactor), post_visit_table_factor(&TableFactor),
        pre_visit_expr(&Expr), post_visit_expr(&Expr),
    }
}

impl VisitorMut for Editor<'_> {
    forward! {
        pre_visit_query(&mut Query), post_visit_query(&mut Query),
        pre_visit_select(&mut Select), post_visit_select(&mut Select),
        pre_visit_table_factor(&mut TableFactor), post_visit_table_factor(&mut TableFactor),
        pre_visit_expr(&mut Expr), post_visit_expr(&mut Expr),
    }
}

/// Shows a visitor the queries, selects, tables and expressions of a tree.
pub(crate) fn read(tree: &impl Visit, visitor: &mut dyn Visitor<Break = Error>) -> Result<()> {
    tree.visit(&mut Reader(visitor)).break_value().map_or(Ok(()), Err)
}

/// Like [`read`], for a visitor that changes them.
pub(crate) fn edit(
    tree: &mut impl VisitMut,
    visitor: &mut dyn VisitorMut<Break = Error>,
) -> Result<()> {
    tree.visit(&mut Editor(visitor)).break_value().map_or(Ok(()), Err)
}

struct Expressions<F>(F);

impl<F: FnMut(&Expr)> Visitor for Expressions<F> {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        (self.0)(expr);
        ControlFlow::Continue(())
    }
}

impl<F: FnMut(&mut Expr)> VisitorMut for Expressions<F> {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        (self.0)(expr);
        ControlFlow::Continue(())
    }
}

/// Shows each expression, before those inside it.
pub(crate) fn read_expressions(tree: &impl Visit, visit: impl FnMut(&Expr)) {
    _ = read(tree, &mut Expressions(visit));
}

/// Lets each expression be changed, after those inside it.
pub(crate) fn edit_expressions(tree: &mut impl VisitMut, change: impl FnMut(&mut Expr)) {
    _ = edit(tree, &mut Expressions(change));
}
