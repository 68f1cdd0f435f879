// What the entry points for graphs share.
#pragma once

#include "cuda/runtime/api.h"

namespace heddle::runtime {

constexpr Cause kGraphRefused = "graph-refused";

inline Graph& graph_of(cudaGraph_t handle) { return machine().graphs.graphs[handle]; }
inline Node& node_of(cudaGraphNode_t handle) { return machine().graphs.node(handle); }
inline Executable& executable_of(cudaGraphExec_t handle) { return machine().graphs.executables[handle]; }
/// The executable's copy of a node of the graph that it was made from.
Node& node_of(cudaGraphExec_t executable, cudaGraphNode_t original);

/// `edges` may be null.
std::vector<Node*> nodes_of(const cudaGraphNode_t* handles, const cudaGraphEdgeData* edges, size_t count);
cudaGraphNodeType type_of(const Action& action);
/// Whether an executable graph can exchange one for the other, which is of the same kind.
bool can_update(const Action& old, const Action& fresh);
/// Gives the program a handle to a graph, which it may have already.
cudaGraph_t handle_of(const std::shared_ptr<Graph>& graph);

}  // namespace heddle::runtime
