"""Agent trees and step workflows, compiled into one graph. Names load on first use, so importing this costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphflow.agents.agent import Agent as Agent
    from graphflow.agents.agent import BaseAgent as BaseAgent
    from graphflow.agents.agent import InstructionProvider as InstructionProvider
    from graphflow.agents.agent import LlmAgent as LlmAgent
    from graphflow.agents.agent import LoopAgent as LoopAgent
    from graphflow.agents.agent import ParallelAgent as ParallelAgent
    from graphflow.agents.agent import SequentialAgent as SequentialAgent
    from graphflow.agents.code.base import BaseCodeExecutor as BaseCodeExecutor
    from graphflow.agents.code.base import BuiltInCodeExecutor as BuiltInCodeExecutor
    from graphflow.agents.code.base import CodeResult as CodeResult
    from graphflow.agents.code.local import UnsafeLocalCodeExecutor as UnsafeLocalCodeExecutor
    from graphflow.agents.code.vertex import VertexCodeExecutor as VertexCodeExecutor
    from graphflow.agents.context import CallbackContext as CallbackContext
    from graphflow.agents.context import EventActions as EventActions
    from graphflow.agents.context import InvocationContext as InvocationContext
    from graphflow.agents.context import ReadonlyContext as ReadonlyContext
    from graphflow.agents.context import ToolContext as ToolContext
    from graphflow.agents.errors import AgentError as AgentError
    from graphflow.agents.errors import ToolError as ToolError
    from graphflow.agents.events import AgentReply as AgentReply
    from graphflow.agents.events import CodeEvent as CodeEvent
    from graphflow.agents.events import Confirmation as Confirmation
    from graphflow.agents.events import ConfirmationRequest as ConfirmationRequest
    from graphflow.agents.events import Done as Done
    from graphflow.agents.events import ToolCallEvent as ToolCallEvent
    from graphflow.agents.events import ToolResultEvent as ToolResultEvent
    from graphflow.agents.events import ToolUse as ToolUse
    from graphflow.agents.events import TransferEvent as TransferEvent
    from graphflow.agents.events import Turn as Turn
    from graphflow.agents.events import tool_uses as tool_uses
    from graphflow.agents.examples import BaseExampleProvider as BaseExampleProvider
    from graphflow.agents.examples import Example as Example
    from graphflow.agents.flow_builder import FlowBuilder as FlowBuilder
    from graphflow.agents.flows import AutoFlow as AutoFlow
    from graphflow.agents.flows import BaseFlow as BaseFlow
    from graphflow.agents.flows import LoopFlow as LoopFlow
    from graphflow.agents.flows import ParallelFlow as ParallelFlow
    from graphflow.agents.flows import SequentialFlow as SequentialFlow
    from graphflow.agents.flows import SingleFlow as SingleFlow
    from graphflow.agents.function_flow import FlowCallable as FlowCallable
    from graphflow.agents.function_flow import FlowContext as FlowContext
    from graphflow.agents.lite_llm import LiteLlm as LiteLlm
    from graphflow.agents.stand_in import StandIn as StandIn
    from graphflow.agents.tools.agent_tool import AgentTool as AgentTool
    from graphflow.agents.tools.artifacts import load_artifacts as load_artifacts
    from graphflow.agents.tools.base import BaseTool as BaseTool
    from graphflow.agents.tools.base import BaseToolset as BaseToolset
    from graphflow.agents.tools.function import AsyncFunctionTool as AsyncFunctionTool
    from graphflow.agents.tools.function import FunctionTool as FunctionTool
    from graphflow.agents.tools.function import LongRunningFunctionTool as LongRunningFunctionTool
    from graphflow.agents.tools.function import exit_loop as exit_loop
    from graphflow.agents.tools.function import transfer_to_agent as transfer_to_agent
    from graphflow.agents.tools.mcp import MCPToolset as MCPToolset
    from graphflow.agents.tools.mcp import McpToolset as McpToolset
    from graphflow.agents.tools.mcp_connection import McpError as McpError
    from graphflow.agents.tools.mcp_connection import StdioConnectionParams as StdioConnectionParams
    from graphflow.agents.tools.mcp_connection import StdioServerParameters as StdioServerParameters
    from graphflow.agents.tools.mcp_connection import StreamableHTTPConnectionParams as StreamableHTTPConnectionParams
    from graphflow.agents.tools.provider import google_search as google_search
    from graphflow.agents.tools.provider import url_context as url_context
    from graphflow.engine.faults import FlowChanged as FlowChanged
    from graphflow.engine.faults import LimitError as LimitError
    from graphflow.engine.faults import StateConflict as StateConflict
    from graphflow.engine.faults import StateError as StateError
    from graphflow.engine.state import State as State
    from graphflow.engine.store import Store as Store
    from graphflow.engine.store import StoreError as StoreError
    from graphflow.errors import GraphflowError as GraphflowError
    from graphflow.errors import MissingExtra as MissingExtra
    from graphflow.events import Attachment as Attachment
    from graphflow.events import ChunkEvent as ChunkEvent
    from graphflow.events import ControlEvent as ControlEvent
    from graphflow.events import DisplayEvent as DisplayEvent
    from graphflow.events import EscalationEvent as EscalationEvent
    from graphflow.events import ExceptionEvent as ExceptionEvent
    from graphflow.events import Expired as Expired
    from graphflow.events import InputRequest as InputRequest
    from graphflow.events import StartEvent as StartEvent
    from graphflow.events import StopEvent as StopEvent
    from graphflow.events import ThoughtEvent as ThoughtEvent
    from graphflow.events import Usage as Usage
    from graphflow.events import UserMessageEvent as UserMessageEvent
    from graphflow.graph.builder import GraphBuilder as GraphBuilder
    from graphflow.graph.compiler import compile as compile
    from graphflow.graph.model import END as END
    from graphflow.graph.model import START as START
    from graphflow.graph.model import Edge as Edge
    from graphflow.graph.model import Flow as Flow
    from graphflow.graph.model import Graph as Graph
    from graphflow.graph.model import Node as Node
    from graphflow.graph.policy import Rate as Rate
    from graphflow.graph.policy import Retry as Retry
    from graphflow.graph.problems import CompileError as CompileError
    from graphflow.graph.routing import OutputError as OutputError
    from graphflow.graph.text import LocaleString as LocaleString
    from graphflow.models import BaseLlm as BaseLlm
    from graphflow.models import LlmRequest as LlmRequest
    from graphflow.models import LlmResponse as LlmResponse
    from graphflow.models import ModelError as ModelError
    from graphflow.resources.artifacts import Artifacts as Artifacts
    from graphflow.resources.binding import MissingResource as MissingResource
    from graphflow.resources.config import AgentConfig as AgentConfig
    from graphflow.resources.config import ConfigError as ConfigError
    from graphflow.resources.config import StepConfig as StepConfig
    from graphflow.resources.contexts import RunContext as RunContext
    from graphflow.resources.contexts import ThreadContext as ThreadContext
    from graphflow.resources.displayer import EventDisplayer as EventDisplayer
    from graphflow.resources.llm import Llm as Llm
    from graphflow.resources.locales import LocaleHandler as LocaleHandler
    from graphflow.resources.memory import AgentMemory as AgentMemory
    from graphflow.resources.topic import AgentInstanceTopic as AgentInstanceTopic
    from graphflow.runtime.errors import AnswerError as AnswerError
    from graphflow.runtime.errors import Conflict as Conflict
    from graphflow.runtime.errors import InputError as InputError
    from graphflow.runtime.errors import NotFound as NotFound
    from graphflow.runtime.errors import RunError as RunError
    from graphflow.runtime.errors import SessionPaused as SessionPaused
    from graphflow.runtime.errors import WrongUser as WrongUser
    from graphflow.runtime.feeds import DroppedEvent as DroppedEvent
    from graphflow.runtime.once import run as run
    from graphflow.runtime.once import run_sync as run_sync
    from graphflow.runtime.once import stream as stream
    from graphflow.runtime.options import Tracing as Tracing
    from graphflow.runtime.requests import Request as Request
    from graphflow.runtime.result import RunResult as RunResult
    from graphflow.runtime.runner import Runner as Runner
    from graphflow.runtime.sessions import Session as Session
    from graphflow.runtime.stream import RunStream as RunStream
    from graphflow.workflows.step import step as step
    from graphflow.workflows.workflow import Workflow as Workflow

_NAMES = {
    "agents.tools.provider": "google_search url_context",
    "agents.code.local": "UnsafeLocalCodeExecutor",
    "agents.code.vertex": "VertexCodeExecutor",
    "agents.tools.mcp": "MCPToolset McpToolset",
    "agents.tools.mcp_connection": "McpError StdioConnectionParams StdioServerParameters "
    "StreamableHTTPConnectionParams",
    "agents.agent": "Agent BaseAgent InstructionProvider LlmAgent LoopAgent ParallelAgent SequentialAgent",
    "agents.code.base": "BaseCodeExecutor BuiltInCodeExecutor CodeResult",
    "agents.context": "CallbackContext EventActions InvocationContext ReadonlyContext ToolContext",
    "agents.errors": "AgentError ToolError",
    "agents.events": "AgentReply CodeEvent Confirmation ConfirmationRequest Done ToolCallEvent "
    "ToolResultEvent ToolUse TransferEvent Turn tool_uses",
    "agents.examples": "BaseExampleProvider Example",
    "agents.flow_builder": "FlowBuilder",
    "agents.flows": "AutoFlow BaseFlow LoopFlow ParallelFlow SequentialFlow SingleFlow",
    "agents.function_flow": "FlowCallable FlowContext",
    "agents.stand_in": "StandIn",
    "agents.tools.agent_tool": "AgentTool",
    "agents.tools.base": "BaseTool BaseToolset",
    "agents.tools.function": "AsyncFunctionTool FunctionTool LongRunningFunctionTool exit_loop transfer_to_agent",
    "agents.tools.artifacts": "load_artifacts",
    "agents.lite_llm": "LiteLlm",
    "resources.llm": "Llm",
    "engine.faults": "FlowChanged LimitError StateConflict StateError",
    "engine.state": "State",
    "engine.store": "Store StoreError",
    "errors": "GraphflowError MissingExtra",
    "graph.builder": "GraphBuilder",
    "graph.compiler": "compile",
    "graph.model": "END START Edge Flow Graph Node",
    "graph.policy": "Rate Retry",
    "graph.problems": "CompileError",
    "graph.routing": "OutputError",
    "graph.text": "LocaleString",
    "models": "BaseLlm LlmRequest LlmResponse ModelError",
    "resources.artifacts": "Artifacts",
    "resources.binding": "MissingResource",
    "resources.config": "AgentConfig ConfigError StepConfig",
    "resources.contexts": "RunContext ThreadContext",
    "resources.displayer": "EventDisplayer",
    "resources.locales": "LocaleHandler",
    "resources.memory": "AgentMemory",
    "resources.topic": "AgentInstanceTopic",
    "runtime.errors": "AnswerError Conflict InputError NotFound RunError SessionPaused WrongUser",
    "runtime.feeds": "DroppedEvent",
    "runtime.once": "run run_sync stream",
    "runtime.options": "Tracing",
    "runtime.requests": "Request",
    "runtime.result": "RunResult",
    "runtime.runner": "Runner",
    "runtime.sessions": "Session",
    "runtime.stream": "RunStream",
    "workflows.step": "step",
    "workflows.workflow": "Workflow",
    "events": "Attachment ChunkEvent ControlEvent DisplayEvent EscalationEvent ExceptionEvent Expired InputRequest "
    "StartEvent StopEvent ThoughtEvent Usage UserMessageEvent",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name
    __all__ = sorted(_MODULES)

    def __getattr__(name):
        if name in ("testing", "visualize"):
            return import_module(f"graphflow.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'graphflow' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"graphflow.{_MODULES[name]}"), name)
        return value

    def __dir__():
        return __all__
