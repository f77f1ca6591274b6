//! `MERGE INTO`, as one change for each of its clauses.

use cenote_format::{Error, Result};
use sqlparser::{
    ast::{
        self, BinaryOperator, CaseWhen, Expr, Ident, Join, JoinConstraint, JoinOperator,
        MergeAction, MergeClauseKind, MergeInsertKind, Query, SetExpr, TableFactor, TableWithJoins,
        helpers::attached_token::AttachedToken,
    },
    tokenizer::{Token, TokenWithSpan},
};

use super::{
    Change, ID, Source, is_word, mistake, parse_all,
    select::alias_of,
    statement::{assignments, select, single_name, target_id},
    tokenize,
};
use crate::error::refuse_any;

/// Each clause is a query that repeats the conditions of the others.
const MAX_CLAUSES: usize = 32;
/// Stands for `*` after `SET`, which the parser does not take.
const EVERY_COLUMN: &str = "\0*";

#[derive(Clone)]
pub(crate) struct Merge {
    target: TableFactor,
    source: TableFactor,
    on: Expr,
    clauses: Vec<Clause>,
}

#[derive(Clone)]
struct Clause {
    rows: Rows,
    condition: Option<Expr>,
    action: Action,
}

/// The rows that a clause is for.
#[derive(Clone, Copy, PartialEq)]
enum Rows {
    Matched,
    OnlyInSource,
    OnlyInTarget,
}

/// With `None`, every column of the source goes to the one of its name.
#[derive(Clone)]
enum Action {
    Insert(Option<(Vec<Ident>, Vec<Expr>)>),
    Update(Option<(Vec<Ident>, Vec<Expr>)>),
    Delete,
}

/// Rewrites `UPDATE SET *` and `INSERT *` as forms that the parser takes.
pub(super) fn spell_stars(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for TokenWithSpan { token, span } in tokens {
        let follows = |first, second| matches!(&out[..], [.., a, b] if is_word(&a.token, &[first]) && is_word(&b.token, &[second]));
        let spelled = match token {
            Token::Mul if follows("UPDATE", "SET") => {
                vec![
                    Token::make_word(EVERY_COLUMN, Some('"')),
                    Token::Eq,
                    Token::make_keyword("NULL"),
                ]
            }
            Token::Mul if follows("THEN", "INSERT") => vec![Token::make_keyword("ROW")],
            token => vec![token],
        };
        out.extend(spelled.into_iter().map(|token| TokenWithSpan::new(token, span)));
    }
    out
}

pub(super) fn convert(merge: ast::Merge) -> Result<Merge> {
    refuse_any([(merge.output.is_some(), "RETURNING")])?;
    if !(1..=MAX_CLAUSES).contains(&merge.clauses.len()) {
        return Err(mistake(
            merge.merge_token.0.span.start,
            format!(
                "MERGE takes 1 to {MAX_CLAUSES} clauses such as WHEN MATCHED THEN UPDATE SET *"
            ),
        ));
    }
    let mut clauses: Vec<Clause> = Vec::new();
    for clause in merge.clauses {
        let rows = match clause.clause_kind {
            MergeClauseKind::Matched => Rows::Matched,
            MergeClauseKind::NotMatchedBySource => Rows::OnlyInTarget,
            MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => Rows::OnlyInSource,
        };
        let at = clause.when_token.0.span.start;
        if clauses.iter().any(|earlier| earlier.rows == rows && earlier.condition.is_none()) {
            return Err(mistake(at, "an earlier clause with no condition takes all of these rows"));
        }
        let action = action(clause.action).map_err(|error| super::located(error, at))?;
        if rows == Rows::OnlyInTarget && matches!(action, Action::Update(None)) {
            return Err(mistake(at, "these rows have no source row to take * from"));
        }
        clauses.push(Clause { rows, condition: clause.predicate, action });
    }
    target_id(&alone(&merge.table))?;
    Ok(Merge { target: merge.table, source: merge.source, on: *merge.on, clauses })
}

fn action(action: MergeAction) -> Result<Action> {
    let late_condition =
        || Error::invalid("write the condition before THEN, as in WHEN MATCHED AND …");
    Ok(match action {
        MergeAction::Delete { .. } => Action::Delete,
        MergeAction::Update(update) => {
            if update.update_predicate.is_some() || update.delete_predicate.is_some() {
                return Err(late_condition());
            }
            let (columns, values) = assignments(update.assignments)?;
            match columns.iter().any(|column| column.value == EVERY_COLUMN) {
                true if columns.len() > 1 => return Err(Error::invalid("SET * stands alone")),
                true => Action::Update(None),
                false => Action::Update(Some((columns, values))),
            }
        }
        MergeAction::Insert(insert) if insert.insert_predicate.is_some() => {
            return Err(late_condition());
        }
        MergeAction::Insert(insert) => match insert.kind {
            MergeInsertKind::Row if insert.columns.is_empty() => Action::Insert(None),
            MergeInsertKind::Values(mut values) if values.rows.len() == 1 => {
                let columns = insert.columns.iter().map(single_name).collect::<Result<_>>()?;
                Action::Insert(Some((columns, values.rows.remove(0).content)))
            }
            _ => {
                return Err(Error::invalid("write INSERT *, or INSERT (columns) VALUES (one row)"));
            }
        },
    })
}

fn alone(table: &TableFactor) -> TableWithJoins {
    TableWithJoins { relation: table.clone(), joins: Vec::new() }
}

impl Merge {
    /// A query of all the source's columns, if a clause has `*`.
    pub(crate) fn star(&self) -> Result<Option<Query>> {
        let is_star =
            |own: &Clause| matches!(own.action, Action::Insert(None) | Action::Update(None));
        if !self.clauses.iter().any(is_star) {
            return Ok(None);
        }
        let mut query = *parse_all(tokenize("SELECT *")?, |parser| parser.parse_query())?;
        if let SetExpr::Select(select) = query.body.as_mut() {
            select.from.push(alone(&self.source));
        }
        Ok(Some(query))
    }

    /// The changes, which must all read one snapshot. `star` has the names that [`star`](Self::star) gives.
    pub(crate) fn changes(&self, star: &[&str]) -> Result<Vec<Change>> {
        let id = target_id(&alone(&self.target))?;
        let mut changes = Vec::new();
        if self.clauses.iter().any(|clause| clause.rows == Rows::Matched) {
            let any = Expr::IsNotNull(Box::new(self.choice(Rows::Matched)));
            changes.push(Change::Unique(self.query(Rows::Matched, vec![id.clone()], any)?));
        }
        for (at, Clause { rows, action, .. }) in self.clauses.iter().enumerate() {
            let (left, right) = (Box::new(self.choice(*rows)), Box::new(number(at)));
            let is_chosen = Expr::BinaryOp { left, op: BinaryOperator::Eq, right };
            let query = |items| self.query(*rows, items, is_chosen);
            let cells = |given: &Option<_>| given.clone().map_or_else(|| self.every(star), Ok);
            changes.push(match action {
                Action::Delete => Change::Delete(query(vec![id.clone()])?),
                Action::Update(given) => {
                    let (columns, values) = cells(given)?;
                    Change::Update { columns, query: query([vec![id.clone()], values].concat())? }
                }
                Action::Insert(given) => {
                    let (columns, values) = cells(given)?;
                    Change::Insert { columns, source: Source::Query(query(values)?) }
                }
            });
        }
        Ok(changes)
    }

    fn every(&self, names: &[&str]) -> Result<(Vec<Ident>, Vec<Expr>)> {
        let table = match (alias_of(&self.source), &self.source) {
            (Some(alias), _) => alias.name.clone(),
            (None, TableFactor::Table { name, .. }) => single_name(name)?,
            _ => return Err(Error::invalid("give the table after USING an alias to use *")),
        };
        let columns: Vec<_> =
            names.iter().filter(|name| **name != ID).map(|name| Ident::new(*name)).collect();
        if columns.is_empty() {
            return Err(Error::invalid("the table after USING has no column for * to take"));
        }
        let value = |column: &Ident| Expr::CompoundIdentifier(vec![table.clone(), column.clone()]);
        let values = columns.iter().map(value).collect();
        Ok((columns, values))
    }

    /// The place of the first clause that takes a row. Every query has the whole of it, so that
    /// they agree even on a `RANDOM()` in it.
    fn choice(&self, rows: Rows) -> Expr {
        let own = self.clauses.iter().enumerate().filter(|(_, clause)| clause.rows == rows);
        let when = |(at, clause): (usize, &Clause)| CaseWhen {
            condition: (clause.condition.clone()).unwrap_or(Expr::value(ast::Value::Boolean(true))),
            result: number(at),
        };
        Expr::Case {
            case_token: AttachedToken::empty(),
            end_token: AttachedToken::empty(),
            operand: None,
            conditions: own.map(when).collect(),
            else_result: None,
        }
    }

    fn query(&self, rows: Rows, items: Vec<Expr>, condition: Expr) -> Result<Box<Query>> {
        let on = JoinConstraint::On(self.on.clone());
        let (left, join_operator, right) = match rows {
            Rows::Matched => (&self.target, JoinOperator::Inner(on), &self.source),
            Rows::OnlyInTarget => (&self.target, JoinOperator::LeftAnti(on), &self.source),
            Rows::OnlyInSource => (&self.source, JoinOperator::LeftAnti(on), &self.target),
        };
        let joins = vec![Join { relation: right.clone(), global: false, join_operator }];
        let from = vec![TableWithJoins { joins, ..alone(left) }];
        select("SELECT 1", items, from, Some(condition)).map(Box::new)
    }
}

fn number(value: usize) -> Expr {
    Expr::value(ast::Value::Number(value.to_string(), false))
}
