//! TQL's own clauses, rewritten on tokens as calls in the places that SQL has.
//!
//! `WHERE c EXPAND BY 1 2` becomes `WHERE "EXPAND BY"(c, 1, 2)`. The clauses after `QUALIFY` become
//! keys of `ORDER BY`, where names mean what they should, in the order in which they apply.

use cenote_format::Result;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::{
    is_word,
    marker::Marker,
    mistake,
    tokens::{ends_operand, plain_word, push},
};

const ORDER: &str = "the order is WHERE, EXPAND BY, GROUP BY, HAVING, QUALIFY, UNGROUP BY, \
                     SAMPLE BY, ORDER BY, ARRANGE BY, LIMIT";

/// The clauses at the end of a query.
#[derive(Clone, Copy, PartialEq)]
enum Clause {
    Ungroup,
    Sample,
    Order,
    Arrange,
    Limit,
    Offset,
    Fetch,
}

impl Clause {
    fn starting(previous: &Token, word: &Token, next: &Token) -> Option<Self> {
        use Clause::*;
        let clauses: &[Self] = if is_word(next, &["BY"]) {
            &[Ungroup, Sample, Order, Arrange]
        } else if ends_operand(previous) || *previous == Token::Mul {
            &[Limit, Offset, Fetch]
        } else {
            &[]
        };
        let is_named = |clause: &Self| is_word(word, &[clause.name().trim_end_matches(" BY")]);
        clauses.iter().copied().find(is_named).filter(|_| !is_word(previous, &["AS"]))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Ungroup => "UNGROUP BY",
            Self::Sample => "SAMPLE BY",
            Self::Order => "ORDER BY",
            Self::Arrange => "ARRANGE BY",
            Self::Limit => "LIMIT",
            Self::Offset => "OFFSET",
            Self::Fetch => "FETCH",
        }
    }

    fn is_ours(self) -> bool {
        matches!(self, Self::Ungroup | Self::Sample | Self::Arrange)
    }
}

/// What has been seen inside one pair of brackets. The numbers are places in the output.
#[derive(Default)]
struct Level {
    /// Where the condition after `WHERE` starts.
    condition: Option<usize>,
    is_past_condition: bool,
    clauses: Vec<(Clause, usize)>,
    /// In a list of weights, whether the current item has had its colon.
    weights: Option<bool>,
}

pub(super) fn rewrite(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let mut out = Vec::with_capacity(tokens.len());
    let (mut outer, mut level, mut at) = (Vec::new(), Level::default(), 0);
    while let Some(TokenWithSpan { token, span }) = tokens.get(at) {
        let next = tokens.get(at + 1).map_or(&Token::EOF, |next| &next.token);
        let previous = at.checked_sub(1).map_or(&Token::EOF, |at| &tokens[at].token);
        let is_keyword = !is_word(previous, &["AS"]) && *previous != Token::Period;
        let mut kept = token.clone();
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                outer.push(std::mem::take(&mut level));
                let weighs = is_word(previous, &["MAX_WEIGHT", "SUM_WEIGHT"]);
                level.weights = weighs.then_some(false);
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                level.weigh(token, *span)?;
                std::mem::replace(&mut level, outer.pop().unwrap_or_default()).end(&mut out)?;
            }
            Token::Colon | Token::Comma if level.weights.is_some() => {
                level.weigh(token, *span)?;
                kept = Token::Comma;
            }
            _ if is_word(token, &["EXPAND"]) && is_word(next, &["BY"]) => {
                at += 2 + level.expand(&mut out, *span, &tokens[at + 2..])?;
                continue;
            }
            _ => match Clause::starting(previous, token, next) {
                Some(clause) => level.clauses.push((clause, out.len())),
                None if is_keyword => level.note(&tokens[at], out.len())?,
                None => {}
            },
        }
        out.push(TokenWithSpan::new(kept, *span));
        at += 1;
    }
    level.end(&mut out).map(|()| out)
}

impl Level {
    fn weigh(&mut self, token: &Token, span: Span) -> Result<()> {
        let is_colon = *token == Token::Colon;
        if self.weights == Some(is_colon) {
            let message = "write each weight after its condition and a colon, as in \
                           MAX_WEIGHT(label = 'hat': 2, TRUE: 1)";
            return Err(mistake(span.start, message));
        }
        self.weights = self.weights.map(|_| is_colon);
        Ok(())
    }

    /// Follows the clauses of SQL that come before those at the end.
    fn note(&mut self, word: &TokenWithSpan, place: usize) -> Result<()> {
        let is = |words: &[&str]| is_word(&word.token, words);
        let joins = is(&["UNION", "INTERSECT", "EXCEPT"]);
        if !joins && !is(&["SELECT", "FROM", "WHERE", "GROUP", "HAVING", "QUALIFY"]) {
            return Ok(());
        }
        if let Some((ours, _)) = self.clauses.iter().find(|(clause, _)| clause.is_ours()) {
            let way_out = if joins { "put the query before it in brackets" } else { ORDER };
            let message = format!("{} cannot follow {}; {way_out}", word.token, ours.name());
            return Err(mistake(word.span.start, message));
        }
        self.clauses.clear();
        self.condition = is(&["WHERE"]).then_some(place + 1);
        self.is_past_condition = is(&["GROUP", "HAVING", "QUALIFY"]);
        Ok(())
    }

    /// Wraps the condition, and says how many of the tokens after `EXPAND BY` were counts.
    fn expand(
        &mut self,
        out: &mut Vec<TokenWithSpan>,
        span: Span,
        rest: &[TokenWithSpan],
    ) -> Result<usize> {
        if self.is_past_condition || !self.clauses.is_empty() {
            return Err(mistake(span.start, format!("EXPAND BY is out of place; {ORDER}")));
        }
        let is_count =
            |next: &&TokenWithSpan| matches!(next.token, Token::Number(..) | Token::Placeholder(_));
        let counts: Vec<_> = rest.iter().take(2).take_while(is_count).cloned().collect();
        let is_ended = !rest.get(counts.len()).is_some_and(|next| {
            !matches!(next.token, Token::Word(_) | Token::RParen)
                || is_word(&next.token, &["AND", "OR", "AS", "OVERLAP"])
        });
        let (Some(before), Some(after), true) = (counts.first(), counts.last(), is_ended) else {
            let message = "EXPAND BY takes the number of rows before a match, and perhaps the \
                           number after it, as in EXPAND BY 2 3";
            return Err(mistake(span.start, message));
        };
        let condition = match self.condition.take() {
            Some(start) => out.split_off(start),
            None => {
                push(out, span, [Token::make_keyword("WHERE")]);
                keyword("TRUE", span)
            }
        };
        out.extend(call(
            Marker::Expand,
            span,
            [condition, vec![before.clone()], vec![after.clone()]],
        ));
        self.is_past_condition = true;
        Ok(counts.len())
    }

    /// Rewrites the clauses at the end of a query, if one is not SQL's.
    fn end(self, out: &mut Vec<TokenWithSpan>) -> Result<()> {
        if !self.clauses.iter().any(|(clause, _)| clause.is_ours()) {
            return Ok(());
        }
        let cut = |&(clause, place): &(Clause, usize)| Section::new(clause, out.split_off(place));
        let mut sections = Sections(self.clauses.iter().rev().map(cut).collect::<Result<_>>()?);
        let span = sections.0.last().map_or(Span::empty(), |first| first.span);

        let mut keys = Vec::new();
        if let Some(Section { span, body, .. }) = sections.take(Clause::Ungroup) {
            if !matches!(body.as_slice(), [word] if is_word(&word.token, &["SPLIT"])) {
                return Err(mistake(span.start, "write UNGROUP BY SPLIT"));
            }
            keys.push(call(Marker::Ungroup, span, []));
        }
        keys.extend(sections.sample());
        keys.extend(sections.take(Clause::Order).map(|order| order.body));
        if let Some(Section { span, body, .. }) = sections.take(Clause::Arrange) {
            keys.extend([call(Marker::Arrange, span, []), body]);
        }
        let mut cuts = [Clause::Limit, Clause::Offset].map(|clause| sections.take(clause));
        let fetch = match sections.sample() {
            Some(sample) => {
                let count = |cut: Option<Section>| {
                    cut.map_or_else(|| keyword("NULL", span), Section::count)
                };
                if cuts.iter().any(Option::is_some) {
                    keys.push(call(Marker::Limit, span, std::mem::take(&mut cuts).map(count)));
                }
                keys.push(sample);
                None
            }
            None => sections.take(Clause::Fetch),
        };
        if let Some(Section { clause, span, .. }) = sections.0.pop() {
            return Err(mistake(span.start, format!("{} is out of place; {ORDER}", clause.name())));
        }

        push(out, span, ["ORDER", "BY"].map(Token::make_keyword));
        out.extend(keys.join(&TokenWithSpan::new(Token::Comma, span)));
        for Section { clause, span, body } in cuts.into_iter().chain([fetch]).flatten() {
            out.extend(keyword(clause.name(), span).into_iter().chain(body));
        }
        Ok(())
    }
}

/// A clause, with the place of its first word and the tokens after its name.
struct Section {
    clause: Clause,
    span: Span,
    body: Vec<TokenWithSpan>,
}

impl Section {
    fn new(clause: Clause, mut tokens: Vec<TokenWithSpan>) -> Result<Self> {
        let span = tokens.first().map_or(Span::empty(), |first| first.span);
        let body = tokens.split_off(clause.name().split(' ').count().min(tokens.len()));
        match body.is_empty() {
            true => {
                Err(mistake(span.start, format!("syntax error: nothing follows {}", clause.name())))
            }
            false => Ok(Self { clause, span, body }),
        }
    }

    /// Takes off the body's last token if it is one of these words, and more is left.
    fn ends_with(&mut self, words: &[&str]) -> bool {
        self.body.len() > 1 && self.body.pop_if(|last| is_word(&last.token, words)).is_some()
    }

    fn count(mut self) -> Vec<TokenWithSpan> {
        self.ends_with(&["ROW", "ROWS"]);
        self.body
    }
}

/// The clauses that are still to be read, the next one last.
struct Sections(Vec<Section>);

impl Sections {
    fn take(&mut self, clause: Clause) -> Option<Section> {
        self.0.pop_if(|next| next.clause == clause)
    }

    /// `SAMPLE BY` with its own `LIMIT`, as a call.
    fn sample(&mut self) -> Option<Vec<TokenWithSpan>> {
        let Section { span, mut body, .. } = self.take(Clause::Sample)?;
        let replace = match body.as_slice() {
            [_, .., word, truth]
                if is_word(&word.token, &["REPLACE"])
                    && is_word(&truth.token, &["TRUE", "FALSE"]) =>
            {
                body.split_off(body.len() - 2).split_off(1)
            }
            _ => keyword("TRUE", span),
        };
        let mut limit = self.take(Clause::Limit);
        let is_percent = limit.as_mut().is_some_and(|limit| limit.ends_with(&["PERCENT"]));
        let size = limit.map_or_else(|| keyword("NULL", span), |limit| limit.body);
        let unit = keyword(if is_percent { "TRUE" } else { "FALSE" }, span);
        Some(call(Marker::Sample, span, [body, replace, size, unit]))
    }
}

fn keyword(word: &str, span: Span) -> Vec<TokenWithSpan> {
    vec![TokenWithSpan::new(Token::make_keyword(word), span)]
}

fn call<const N: usize>(
    marker: Marker,
    span: Span,
    args: [Vec<TokenWithSpan>; N],
) -> Vec<TokenWithSpan> {
    let mut call = Vec::new();
    push(&mut call, span, [plain_word(marker.name()), Token::LParen]);
    for (at, arg) in args.into_iter().enumerate() {
        let end = arg.last().map_or(span, |last| Span::new(last.span.end, last.span.end));
        push(&mut call, span, (at > 0).then_some(Token::Comma).into_iter().chain([Token::LParen]));
        call.extend(arg);
        push(&mut call, end, [Token::RParen]);
    }
    push(&mut call, span, [Token::RParen]);
    call
}
