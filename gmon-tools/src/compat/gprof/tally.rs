//! Attributes the samples, calls and basic blocks of gmon.out files to symbols.

use super::graph::{Graph, Sampling};
use super::lines::Lines;
use super::nm::{self, ObjectMap};
use super::options::{Options, Report};
use super::propagate::propagate_times;
use super::symbol_selection;
use super::symspec::{ArcFilter, Filter, Filters};
use super::table::{Symbol, SymbolTable};
use super::{Analysis, static_calls, unit_files};
use crate::elf::executable::Executable;
use crate::formats::gmon::{self, Gmon, Histogram, Layout, Unit};
use anyhow::{Result, bail};

/// The caller, at address 0, of what an `LD_PROFILE` library does for other modules.
const EXTERNAL_CALLER: &str = "<outside>";

pub fn analyse_gmon(
    executable: &Executable,
    profiles: &[Gmon],
    options: &Options,
) -> Result<Analysis> {
    let mut warnings = Vec::new();
    let objects = options.object_map.as_deref().map(ObjectMap::read).transpose()?;
    let table = build_symbol_table(executable, profiles, objects.as_ref(), options)?;
    let filters = Filters::new(&table, &options.symspecs, &mut warnings)?;

    let histograms = gmon::merge_histograms(profiles.iter().flat_map(|gmon| &gmon.histograms));
    let mut graph = Graph::new(table.symbols.len(), select_sampling(&histograms, &mut warnings)?);
    for histogram in &histograms {
        add_samples(&mut graph, &table, histogram, &filters.flat);
    }
    for gmon in profiles {
        add_arcs(&mut graph, &table, gmon, &filters.arcs);
    }
    if options.by_line {
        add_blocks(&mut graph, &table, profiles);
    } else if profiles.iter().any(|gmon| !gmon.block_records.is_empty()) {
        warnings.push("basic-block counts are ignored without -l".into());
    }

    // The BSD layouts have a list of arcs even when it is empty.
    let has_arcs =
        profiles.iter().any(|gmon| !gmon.arcs.is_empty() || gmon.layout != Layout::Tagged);
    if has_arcs {
        if options.static_calls
            && let Err(error) = static_calls::add_static_calls(&mut graph, &table, executable)
        {
            warnings.push(error.to_string());
        }
        let groups = graph.find_cycles();
        graph.mark_visible(&groups, &filters.graph);
        propagate_times(&mut graph, &groups, &filters.time);
        graph.rank_nodes(&table.symbols);
    }
    let available = [(Report::Flat, !histograms.is_empty()), (Report::Graph, has_arcs)];
    let available = available.into_iter().filter(|pair| pair.1).map(|pair| pair.0).collect();
    Ok(Analysis { table, graph, filters, objects, available, is_measured: false, warnings })
}

fn build_symbol_table(
    executable: &Executable,
    profiles: &[Gmon],
    objects: Option<&ObjectMap>,
    options: &Options,
) -> Result<SymbolTable> {
    let code_end = executable.text.end;
    if let Some(path) = &options.symbol_file {
        return Ok(SymbolTable::sort_by_address(nm::read_symbols(path)?, code_end));
    }
    profiles.iter().try_for_each(|gmon| gmon::require_symbols(gmon, executable))?;
    let mut symbols = symbol_selection::select_symbols(executable, profiles, objects, options);
    let mut lines = Lines::open(executable);
    lines.iter_mut().for_each(|lines| lines.assign_source_lines(&mut symbols));
    unit_files::assign_unit_files(executable.get_debug_binary(), &mut symbols);
    if profiles.iter().any(|gmon| gmon.layout == Layout::Loader) {
        symbols.push(Symbol {
            name: EXTERNAL_CALLER.into(),
            is_function: true,
            ..Symbol::default()
        });
    }
    if executable.is_stripped {
        symbols.extend(symbol_selection::create_unnamed_symbols(executable));
    }
    let mut table = SymbolTable::sort_by_address(symbols, code_end);
    if options.by_line {
        table.split_into_lines(
            lines.map_or_else(Vec::new, |mut lines| lines.create_line_symbols()),
            code_end,
        );
    }
    Ok(table)
}

/// The first histogram sets the unit and the rate; the others are converted to its rate.
fn select_sampling(histograms: &[Histogram], warnings: &mut Vec<String>) -> Result<Sampling> {
    let Some(first) = histograms.first() else {
        return Ok(Sampling { rate: 1.0, unit: Unit::seconds(), bytes_per_bin: 0 });
    };
    if let Some(other) = histograms.iter().find(|other| other.unit != first.unit) {
        let (first, other) = (&first.unit.name, &other.unit.name);
        bail!("histograms of {first} and of {other} cannot be summed; read them one at a time");
    }
    if let Some(other) = histograms.iter().find(|other| other.rate != first.rate) {
        let (first, other) = (first.rate, other.rate);
        warnings.push(format!("samples at {first} and {other} Hz are each weighted by their rate"));
    }
    let bytes_per_bin = (first.get_bin_width() as u64).saturating_mul(2);
    Ok(Sampling { rate: first.rate.into(), unit: first.unit.clone(), bytes_per_bin })
}

/// A bin is split among the symbols that it overlaps, by halfwords. Like GNU gprof, this divides
/// by the mean width of a bin, so with glibc's bins the shares add up to a little over 100%.
fn add_samples(graph: &mut Graph, table: &SymbolTable, histogram: &Histogram, filter: &Filter) {
    let (scale, weight) =
        (histogram.get_bin_width(), graph.sampling.rate / f64::from(histogram.rate));
    for (bin, count) in histogram.list_bins() {
        let samples = count as f64 * weight;
        graph.flat_total += samples;
        let (low, high) = (bin.start / 2, (bin.end / 2).max(bin.start / 2 + 1));
        let first = table.find_at_or_before(bin.start).unwrap_or(0);
        for (index, symbol) in table.symbols.iter().enumerate().skip(first) {
            if symbol.address / 2 >= high {
                break;
            }
            let end = high.min(table.get_next_start(index) / 2);
            let overlap = end.saturating_sub(low.max(symbol.address / 2));
            let (owner, share) =
                (table.get_owner(index), overlap as f64 * samples / scale.max(1.0));
            match filter.includes(owner) {
                true => graph.nodes[owner].flat_time.self_time += share,
                false => graph.flat_total -= share,
            }
        }
    }
}

fn add_arcs(graph: &mut Graph, table: &SymbolTable, gmon: &Gmon, filter: &ArcFilter) {
    let mut function = None;
    let enclosing = |(index, symbol): (usize, &Symbol)| {
        function = if symbol.is_function { Some(index) } else { function };
        function
    };
    let functions: Vec<_> = table.symbols.iter().enumerate().map(enclosing).collect();
    for arc in &gmon.arcs {
        let callee = table.find_containing(arc.to).and_then(|line| functions[line]);
        let (Some(caller), Some(callee)) = (table.find_containing(arc.from), callee) else {
            continue;
        };
        let (caller, callee) = (table.get_owner(caller), table.get_owner(callee));
        if filter.includes(caller, callee) {
            graph.add_calls(caller, callee, arc.count);
        }
    }
}

fn add_blocks(graph: &mut Graph, table: &SymbolTable, profiles: &[Gmon]) {
    let mut indices = rustc_hash::FxHashMap::default();
    for block in profiles.iter().flat_map(|gmon| &gmon.block_records).flatten() {
        let Some(symbol) = table.find_containing(block.address) else { continue };
        let blocks = &mut graph.nodes[symbol].blocks;
        let index = *indices.entry(block.address).or_insert(blocks.len());
        match blocks.get_mut(index) {
            Some(known) => known.count = known.count.saturating_add(block.count),
            None => blocks.push(*block),
        }
    }
}
